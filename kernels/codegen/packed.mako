## A kernel with as few arguments as can be, since a driver spends time on each one in every launch. Each distinct
## buffer is passed once, and everything else lies in one struct. The prefix keeps new names apart from its own.
##
## Parameters: `text`, the kernel's `KernelText`, and
##   sources  for each of its parameters: which buffer it points into, or None, and its words in the struct.
##            A pointer's words are its offset in bytes
<%
    buffers = sorted({buffer for buffer, _ in sources} - {None})
    parameters = [f"__global char *clarrays_buffer_{buffer}" for buffer in buffers]
    parameters.append("const PackedWords clarrays_packed")

    def listed(words):
        return ", ".join(f"clarrays_packed.words[{word}]" for word in words)
%>
typedef struct {
    uint words[${max(words.stop for _, words in sources)}];
} PackedWords;

${text.before}(${", ".join(parameters)})
{
% for (type, name), (buffer, words) in zip(text.parameters, sources):
    % if buffer is None:
    const union { uint words[${len(words)}]; ${type.removeprefix("const ")} value; }
        clarrays_${name}_words = {{${listed(words)}}};
    ${type} ${name} = clarrays_${name}_words.value;
    % else:
    ${type} ${name} = (${type})(clarrays_buffer_${buffer} + as_long((uint2)(${listed(words)})));
    % endif
% endfor
${text.body}
}
