## Small transforms in registers. `dft<radix>(re, im)` replaces that many elements by their forward transform.
## `V` is a real number or, on a CPU, a vector of them.
<%!
    import math

    def first_factor(radix):
        return 4 if radix % 4 == 0 and radix > 4 else next(p for p in range(2, radix + 1) if radix % p == 0)

    def with_factors(radices):
        """These radices and those that they are made of, the smallest first."""
        parts = {part for r in radices if first_factor(r) < r for part in (first_factor(r), r // first_factor(r))}
        return sorted({*radices, *with_factors(parts)}) if parts else sorted(radices)
%>
<%def name="define(radices, suffix)">
<% cosine, sine = (lambda k, n, f=f: f"(V){f(2 * math.pi * (k % n) / n)!r}{suffix}" for f in (math.cos, math.sin)) %>
// Multiplies (re, im) by (x, y).
#define ROTATE(re, im, x, y) { const V old = re; re = fma(old, (V)(x), -im * (y)); im = fma(old, (V)(y), im * (x)); }

static inline void dft1(V *re, V *im) {}

% for radix in with_factors(set(radices) - {1}):
<% a = first_factor(radix); b = radix // a %>
static inline __attribute__((always_inline)) void dft${radix}(V *re, V *im)
{
    % if radix == 2:
    const V difference_re = re[0] - re[1], difference_im = im[0] - im[1];
    re[0] += re[1], im[0] += im[1];
    re[1] = difference_re, im[1] = difference_im;
    % elif b == 1:
    // Elements j and -j share their cosines, and have opposite sines.
        % for part in ("re", "im"):
    const V first_${part} = ${part}[0];
            % for j in range(1, radix // 2 + 1):
    const V sum${j}_${part} = ${part}[${j}] + ${part}[${radix - j}];
    const V difference${j}_${part} = ${part}[${j}] - ${part}[${radix - j}];
    ${part}[0] += sum${j}_${part};
            % endfor
        % endfor
        % for k in range(1, radix // 2 + 1):
    {
        V even_re = first_re, even_im = first_im, odd_re = 0, odd_im = 0;
            % for j in range(1, radix // 2 + 1):
                % for part in ("re", "im"):
        even_${part} = fma(sum${j}_${part}, ${cosine(j * k, radix)}, even_${part});
        odd_${part} = fma(difference${j}_${part}, ${sine(j * k, radix)}, odd_${part});
                % endfor
            % endfor
        re[${k}] = even_re + odd_im, im[${k}] = even_im - odd_re;
        re[${radix - k}] = even_re - odd_im, im[${radix - k}] = even_im + odd_re;
    }
        % endfor
    % else:
    // As a matrix of ${a} × ${b}: its columns, then a root of unity for each element, then its rows.
    V column_re[${a}], column_im[${a}], rows_re[${radix}], rows_im[${radix}];
        % for j in range(b):
    UNROLL for (int i = 0; i < ${a}; i++) column_re[i] = re[i * ${b} + ${j}], column_im[i] = im[i * ${b} + ${j}];
    dft${a}(column_re, column_im);
            % for k in range(a):
<% element = f"column_re[{k}]", f"column_im[{k}]" %>\
                % if j * k and 4 * j * k != radix:
    ROTATE(${element[0]}, ${element[1]}, ${cosine(j * k, radix)}, -${sine(j * k, radix)})
                % elif j * k:
<% element = element[1], f"-{element[0]}" %>\
                % endif
    rows_re[${k * b + j}] = ${element[0]}, rows_im[${k * b + j}] = ${element[1]};
            % endfor
        % endfor
    UNROLL for (int k = 0; k < ${a}; k++) {
        dft${b}(rows_re + k * ${b}, rows_im + k * ${b});
        UNROLL for (int j = 0; j < ${b}; j++)
            re[j * ${a} + k] = rows_re[k * ${b} + j], im[j * ${a} + k] = rows_im[k * ${b} + j];
    }
    % endif
}
% endfor
</%def>
