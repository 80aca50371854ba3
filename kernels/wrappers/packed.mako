## A kernel with as few arguments as can be, since a driver spends time on each one in every launch. Each distinct
## buffer is passed once, and everything else lies in one struct. The prefix keeps new names apart from its own.
##
## Parameters: `inner` and `before` (see `unless.mako`), and
##   sources  for each of its parameters: which buffer it points into, or None, and its words in the struct.
##            A pointer's words are its offset in bytes
<%namespace name="common" file="/codegen/common.mako"/>
<%
    count = max(words.stop for _, words in sources)

    def listed(words):
        return ", ".join(f"clarrays_packed.words[{word}]" for word in words)
%>
typedef struct {
    uint words[${count}];
} PackedWords;

${before}

<%common:kernel name="${inner.name}" group_size="${inner.group_size}">
% for buffer in sorted({buffer for buffer, _ in sources} - {None}):
    ${common.takes_pointer(f"clarrays_buffer_{buffer}", "char", writes=True)}
% endfor
    ${common.takes_scalar("clarrays_packed", "const PackedWords", 4 * count)}

% for parameter, (buffer, words) in zip(inner.parameters, sources):
    % if buffer is None:
    const union { uint words[${len(words)}]; ${parameter.type.removeprefix("const ")} value; }
        clarrays_${parameter.name}_words = {{${listed(words)}}};
    ${parameter} = clarrays_${parameter.name}_words.value;
    % else:
    ${parameter} = (${parameter.type})(clarrays_buffer_${buffer} + as_long((uint2)(${listed(words)})));
    % endif
% endfor
${inner.body}
</%common:kernel>
