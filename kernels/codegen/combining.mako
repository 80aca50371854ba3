## A reduction's combining steps (`clarrays/_codegen/combining.py`), on a piece's lanes. `combine` is a `Function`.
## `totals`, `positions` and `terms` name private arrays, and `term` is a `Value` of an expression.
<%!
    from clarrays._codegen import combining, ir
    from clarrays._codegen.code import Code
    from clarrays._codegen.printer import c_block

    def in_lane(array, type):
        return ir.Load(ir.Array(array, type, "private"), ir.LANE)
%>

## Combines the term that lies `ahead` of `lane` into `totals[lane]`.
<%def name="accumulate(combine, totals, term, ahead=None)">
<% lane = ir.operation(ahead) + ir.LANE if ahead else ir.LANE %>
${c_block([combining.accumulation(combine, in_lane(totals, term.type), term.at(lane))])}
</%def>

## Keeps the better of `totals[lane]` and the term, with its position. `combine` tells whether one beats another.
<%def name="keep_winner(combine, totals, positions, term, position, wide)">
<%
    code, best = Code(), (in_lane(totals, term.type), in_lane(positions, ir.signed(wide)))
    combining.keep_winner(code, combine, best, (term.at(ir.LANE), position.at(ir.LANE)))
%>
${c_block(code.statements)}
</%def>

## Leaves the total of `count` terms in `terms[0]`.
<%def name="in_pairs(combine, terms, count)">
${c_block(combining.in_pairs(combine, ir.Array(terms, combine.result, "private"), count))}
</%def>
