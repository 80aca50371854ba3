## A kernel that does nothing if an earlier one has set a flag. `text` is its `KernelText`.
${text.before}(__global const int *has_failed, ${", ".join(f"{type} {name}" for type, name in text.parameters)})
{
    if (*has_failed) return;
${text.body}
}
