## Accumulation without atomics, in a fixed order: the updates are sorted by target, then totalled in runs.
##
## An update is one position of the index arrays, and covers a slice of the table. `<name>_keys` gives each a key for
## its target, by which they are then sorted. In `<name>_runs`, a work-item takes one element of the slice over a chunk
## of the sorted updates, and totals each run of equal keys into the table. The parts of a run that spans chunks go to
## `carries` instead, which has places for each chunk's first and last run. `<name>_carries` treats those in the same
## way, until none are left. So a target is written, and rounded to the table's type, only once.
##
## An operation that is not associative has `<name>_in_turn` in place of those two. There the work-item at the start of
## a run steps through it. A launch takes `steps` updates of each run after the first `done`.
##
## Parameters: `wide`, `group_size`, and
##   name                     what the kernels' names start with
##   values                   an `Expression` that gives an update, as the type of the totals
##   stored                   the table's type, which may be narrower
##   combine                  the function that accumulates. If it is None, the last input of `values` is the target's
##                            value, and its result the next
##   index_types              of the index arrays, one for each indexed axis
##   update_rank, slice_rank  of the walks over the updates and over one slice
##   chunk                    the updates of a chunk
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="code" file="/codegen/expression.mako"/>
<%namespace name="indexed" file="/indexing/indexed.mako"/>
<%
    total = values.result.type
    update_operands = ["source", *(f"index{axis}" for axis in range(len(index_types))), "table"]
    slice_operands = ["source", "table", "column"]
%>
${common.prelude({stored, *values.types}, wide)}
${code.define_functions(values.functions + combine if combine else values.functions)}
${walk.lanes(1)}
${walk.declare("Updates", update_rank, update_operands)}
${walk.declare("Slice", slice_rank, slice_operands)}
${indexed.declare(index_types)}
#define CHUNK ${chunk}

// A key is a target's address, less `lowest` and divided by `unit` so that it has few bits to sort.
typedef struct {
    index_t lowest, unit;
    index_t none;  // the key of an update with no target
} Keys;

<%common:kernel name="${name}_keys" group_size="${group_size}">
    ${indexed.parameters(index_types)}
    ${common.takes_pointer("keys", "index_t", writes=True)}
    ${common.takes_pointer("sources", "index_t", writes=True)}
    ${common.takes_struct("updates", "Updates")}
    ${common.takes_struct("indexed", "IndexedAxes")}
    ${common.takes_struct("scale", "Keys")}

    if (get_global_id(0) >= updates.pieces) return;
    ${walk.take_element("updates", "get_global_id(0)", update_rank, update_operands)}
% for axis in range(len(index_types)):
    index${axis} += index${axis}_offset;
% endfor
    ${indexed.address_first_lane(index_types)}
    keys[get_global_id(0)] = found ? (table_at - scale.lowest) / scale.unit : scale.none;
    sources[get_global_id(0)] = source_at;
</%common:kernel>

<%def name="totals(kernel_name, first_pass)">
<%common:kernel name="${kernel_name}" group_size="${group_size}">
% if first_pass:
    ${code.parameters(values)}
    ${common.takes_pointer("sources", "index_t")}
% else:
    ${common.takes_pointer("earlier_carries", values.result.type.value)}
% endif
    ${common.takes_pointer("keys", "index_t")}
    ${common.takes_pointer("carries", values.result.type.value, writes=True)}
    ${common.takes_pointer("carried_keys", "index_t", writes=True)}
    ${common.takes_array("table", stored, writes=True)}
    ${common.takes_scalar("identity", values.result.type.value)}
    ${common.takes_integer("count")}
    ${common.takes_struct("slice", "Slice")}
    ${common.takes_struct("scale", "Keys")}

    const long chunk = get_global_id(0) / slice.pieces;
    const long first = chunk * CHUNK, end = min(first + CHUNK, count);
    if (first >= count) return;
    ${walk.take_element("slice", "get_global_id(0) - chunk * slice.pieces", slice_rank, ["source", "table", "column"])}
    table += table_offset;
% if first_pass:
    ${code.apply_offsets(values)}
% endif
    index_t key = keys[first];
    bool carried = chunk > 0 && keys[first - 1] == key, starts_run = true;
    const index_t last_key = keys[end - 1];
    const bool goes_on = end < count && keys[end] == last_key;
    if (column_at == 0) {
        carried_keys[2 * chunk] = carried ? key : scale.none;
        carried_keys[2 * chunk + 1] = goes_on ? last_key : scale.none;
    }
    carries += 2 * chunk * slice.pieces + column_at;
    if (goes_on) carries[slice.pieces] = identity;  // which stays if the first run is the last too
    ${values.result.type.value} total;
    for (long update = first; update < end; update++) {
        const index_t next_key = update + 1 < end ? keys[update + 1] : -1;
        if (key != scale.none) {
% if first_pass:
            const int live = 1;
    % for input in values.strided:
            const index_t ${input.name}_at = sources[update] + source_at, ${input.name}_step = 0;
    % endfor
            ${code.load(values.inputs)}
            ${code.evaluate(values)}
<% amount = values.result.at_lane %>
            FOR_LANES total = starts_run ? ${amount} : ${combine.c_name}(total, ${amount});
% else:
            const ${values.result.type.value} amount = earlier_carries[update * slice.pieces + column_at];
            total = starts_run ? amount : ${combine.c_name}(total, amount);
% endif
            const index_t address = scale.lowest + key * scale.unit + table_at;
            if (next_key != key && (carried || (goes_on && key == last_key)))
                carries[carried ? 0 : slice.pieces] = total;
            else if (next_key != key) {
                const ${stored.value} before = ${stored.load("table", "address")};
                total = ${combine.c_name}(convert_${values.result.type.value}(before), total);
                ${stored.store("table", "address", f"convert_{stored.value}(total)")};
            }
        }
        starts_run = next_key != key;
        carried &= !starts_run;
        key = next_key;
    }
</%common:kernel>
</%def>

% if combine:
${totals(f"{name}_runs", True)}
${totals(f"{name}_carries", False)}
% else:
<% given, present = values._replace(inputs=values.inputs[:-1]), values.inputs[-1] %>
<%common:kernel name="${name}_in_turn" group_size="${group_size}">
    ${code.parameters(given)}
    ${common.takes_pointer("sources", "index_t")}
    ${common.takes_pointer("keys", "index_t")}
    ${common.takes_array("table", stored, writes=True)}
    ${common.takes_integer("count")}
    ${common.takes_integer("done")}
    ${common.takes_integer("steps")}
    ${common.takes_struct("slice", "Slice")}
    ${common.takes_struct("scale", "Keys")}

    if (!count) return;
    const long first = get_global_id(0) / slice.pieces;
    if (first + done >= count) return;
    const index_t key = keys[first];
    if (key == scale.none || (first > 0 && keys[first - 1] == key)) return;
    ${walk.take_element("slice", "get_global_id(0) - first * slice.pieces", slice_rank, ["source", "table"])}
    table += table_offset;
    ${code.apply_offsets(given)}
    const index_t address = scale.lowest + key * scale.unit + table_at;
    const long end = min(first + done + steps, count);
    for (long update = first + done; update < end && keys[update] == key; update++) {
        const int live = 1;
    % for input in given.strided:
        const index_t ${input.name}_at = sources[update] + source_at, ${input.name}_step = 0;
    % endfor
        ${code.load(given.inputs)}
        ## Each step passes through the table, which rounds it.
        const ${stored.value} ${present.at_lane} = ${stored.load("table", "address")};
        ${code.evaluate(values)}
        FOR_LANES ${stored.store("table", "address", values.result.at_lane)};
    }
</%common:kernel>
% endif
