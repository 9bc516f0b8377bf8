"""The Jinja engine against Jinja itself, set up as transformers sets it up."""

import itertools
import random
import struct
import unittest

from text_harness import TextTest

VARIABLES = {
    "text": " Hé, wörld's\t«end» \n",
    "numbers": [3, 1, 2, 1],
    "people": [
        {"name": "bob", "age": 31, "pet": {"kind": "cat"}},
        {"name": "Ann", "age": 27, "pet": {"kind": "dog"}},
        {"name": "cy", "age": 31, "pet": {}},
    ],
    "schema": {
        "type": "array",
        "items": {"b": [], "a": {}},
        "z": [1.0, None, True, '\0\x7f<😀"\\'],
    },
    "nothing": None,
}

EXPRESSIONS = r"""
1 + 2 * 3 - 4 / 8, 2 ** 3 ** 2, -2 ** 2, 2 ** -1, 1_000, 1e3, 1.5e-7, 2 * 3 ~ 4, -numbers[0] | abs
1 < 2 < 3, 3 > 2 > 2, not 1 == 2, 1 in numbers, 5 not in numbers, not 'a' in 'b'
0 or '' or 'x', 1 and [] and 2, 'a' if false, 'a' if false else 'b' if true else 'c'
'a' "b" 'c', '\n\t\x41\u00e9\U0001F600\101\\\'', "it's", 'a"b\'c', '\u200b\xa0\x00'
[1, [2, (3,)], (), {'a': {'b': none}, 1: True},], missing, [missing]
people.0.name, people[-1]['pet'].kind, people[7], schema.nope, nothing.a, text[2], text[-2]
schema.items is callable, schema['items'], people[0]['items'] is defined, schema.get('q', 4)
schema.keys() | list, schema.values() | list, schema.items() | list, schema.get('q')
schema | tojson
schema | tojson(indent=2)
schema | tojson(indent=0), schema | tojson(indent='\t', sort_keys=true)
schema | tojson(ensure_ascii=true, separators=(',', ':')), {1: (2, 3), none: 0} | tojson
text.strip(), text.lstrip(), text.rstrip('\n »d'), text.strip(''), '\x1c\u3000a\x85' | trim
text.split(), text.split(' '), text.split(none, 1), text.rsplit(none, 1), text.rsplit('r', 1)
'aaa'.split('aa'), 'aaa'.rsplit('aa'), ''.split(), ''.split(','), 'a,b,c'.split(',', maxsplit=1)
'a\r\nb\rc\n\nd\u2028'.splitlines()
text.find('w'), text.rfind('e'), text.find('?'), text.count('d')
text.startswith(' H'), text.endswith(('x', '\n')), text.removeprefix(' H'), text.removesuffix('x')
text.replace('d', 'DD'), text.replace('d', '', 1), 'aé'.replace('', '-'), 'ab'.replace('', '-', 2)
text.upper(), text.lower(), text.title(), text | title, 'aB cß'.capitalize(), 'aß' | upper
'-'.join(['a', 'b']), numbers | join, numbers | join(', '), people | join('/', attribute='name')
'a\n\nb\n' | indent, 'a\n\nb' | indent(2, true), 'a\n\nb' | indent('> ', blank=true)
missing | default('x'), '' | default('x'), '' | d('x', true), missing | default, nothing | d(1)
'12' | int, ' -3.9 ' | int, 'x' | int, 'x' | int(7), 2.9 | int, '1.5' | float, 3 | float
numbers | sort, numbers | sort(reverse=true)
people | sort(attribute='name') | map(attribute='age') | list
people | sort(attribute='age', reverse=true) | join(attribute='name'), schema | dictsort
{'a': 2, 'b': 1} | dictsort(by='value'), numbers | unique | list, ['a', 'A'] | unique | list
numbers | min, numbers | max, numbers | sum, people | sum(attribute='age')
people | max(attribute='age')
numbers | select('odd') | list, numbers | reject('equalto', 1) | list, [0, 1] | select | list
people | selectattr('age', '>', 30) | list, people | rejectattr('pet.kind', 'defined') | list
people | map(attribute='pet.kind', default='?') | list, ['a', 'b'] | map('replace', 'a', 'c') | list
'yes' if [] | select else 'no', nothing | selectattr('a') | list
numbers | reverse | list, text | reverse
numbers | select | length
6 is divisibleby 3, 6 is divisibleby(4), 1 is in numbers, 1 is not ge 2, nothing is sameas none
range(3) | list, range(1, 9, 3) | list, range(3, 0, -1) | list, range(4) | length, range(5)[-1]
dict(a=1), namespace(a=1).a, namespace({'b': 2})['b'], strftime_now('%Y')
('<' + '<' | safe + '"') ~ '', '<' ~ ('<' | safe)
[1, 2] < [1, 3], (1,) < (1, 0), 'é' > 'z', {'a': 1, 'b': 2} == {'b': 2, 'a': 1.0}
missing.a
raise_exception('no')
""".strip().splitlines()

STATEMENTS = [
    "{% for n in numbers if n > 1 %}{{ loop.index, loop.revindex0, loop.first, loop.last,"
    " loop.length, loop.previtem, loop.nextitem, loop.cycle('a', 'b') }}{% endfor %}",
    "{% for n in [] %}a{% else %}b{% endfor %}{% for n in missing %}a{% endfor %}",
    "{% for a in numbers %}{% for b in numbers %}{% if b == 2 %}{% break %}{% elif b == 3 %}"
    "{% continue %}{% endif %}{{ b }}{% endfor %}{{ loop.index0 }};{% endfor %}",
    "{% for key, value in schema.items() %}{{ key }}={{ value }};{% endfor %}",
    "{% for a, (b, c) in [(1, (2, 3))] %}{{ a + b + c }}{% endfor %}{% set x, y = 1, 2 %}{{ y }}",
    "{% set x = 1 %}{% for n in numbers %}{{ x }}{% set x = n %}{{ x }}{% endfor %}{{ x }}",
    "{% if true %}{% set x = 1 %}{% endif %}{{ x }}{% for c in 'hé' %}{{ c }}.{% endfor %}",
    "{% set s = namespace(n=0) %}{% for n in numbers %}{% set s.n = s.n + n %}{% endfor %}"
    "{{ s.n }}",
    "{% set x | upper | trim %} a{{ 1 }} {% endset %}[{{ x }}]{% filter upper %}b{% endfilter %}",
    "{% macro m(a, b=a + 1, c=none) %}{{ a, b, c, late }}{% set z = 1 %}{% endmacro %}"
    "{% set late = 5 %}{{ m(1) }}{{ m(1, c=3) | upper }}{{ z }}",
    "{% macro down(n) %}{{ n }}{{ down(n - 1) if n }}{% endmacro %}{{ down(30) }}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}",
    "{% generation %}{% set x = 1 %}a{% endgeneration %}{{ x }}",
    "{% set once = numbers | select %}{{ once | list }}{{ once | list }}",
    "{% if false %}{{ 1 | no_such_filter }}{% endif %}{{ {'a': {'b': 1}} }}{{ '}}' }}{ } %}",
    "a\r\n  {% raw %}\n{{ b }} {% if %}\n  {% endraw %}\nc {%- raw -%} d {%- endraw -%} e\n\n",
    "{% set numbers.a = 1 %}",
    "{% for a, b in numbers %}{% endfor %}",
]

OPERANDS = [
    "missing",
    "none",
    "true",
    "0",
    "-7",
    "2",
    "2.5",
    "''",
    "'ab'",
    "[1]",
    "(1, 2)",
    "schema",
]
TESTS = "defined undefined none boolean true false integer float number string mapping sequence"
FILTERS = "length string list first last trim upper int float abs tojson join items|list safe"


class Language(TextTest):
    def assert_render_alike(self, sources, variables=VARIABLES, most_failures=0):
        """Each gives Jinja's text, or fails where Jinja fails."""
        self.require_peer_tokenizers()
        from transformers.utils.chat_template_utils import _compile_jinja_template

        requests = [{"render": source, "variables": variables} for source in sources]
        failures = 0
        for source, reply in zip(sources, self.ask("-", requests), strict=True):
            with self.subTest(source):
                try:
                    expected = _compile_jinja_template(source).render(**variables)
                except Exception:
                    failures += 1
                    self.assertIn("error", reply)
                    continue
                self.assertEqual(reply, {"text": expected})
        self.assertLessEqual(failures, most_failures)

    def test_expressions(self):
        self.assert_render_alike(["{{ " + line + " }}" for line in EXPRESSIONS], most_failures=3)

    def test_statements(self):
        self.assert_render_alike(STATEMENTS, most_failures=3)

    def test_every_operator_on_every_pair_of_kinds(self):
        symbols = ["+", "-", "*", "/", "//", "%", "~", "==", "<", ">=", "and", "or"]
        sources = [
            f"{{{{ {left} {symbol} {right} }}}}"
            for left, symbol, right in itertools.product(OPERANDS, symbols, OPERANDS)
            if not (symbol == "%" and left.startswith("'"))
        ]
        self.assert_render_alike(sources, most_failures=len(sources) * 0.6)

    def test_tests_and_filters_on_every_kind(self):
        steps = [f"is {name}" for name in [*TESTS.split(), "iterable"]]
        steps += [f"| {name}" for name in FILTERS.split()]
        sources = [f"{{{{ {value} {step} }}}}" for value in OPERANDS for step in steps]
        self.assert_render_alike(sources, most_failures=len(sources) * 0.2)

    def test_slices(self):
        bounds = ["", "0", "2", "-1", "-30", "30"]
        self.assert_render_alike(
            [
                f"{{{{ text[{start}:{stop}:{step}], numbers[{start}:{stop}:{step}] }}}}"
                for start, stop, step in itertools.product(bounds, bounds, ["", "2", "-1", "-3"])
            ]
        )

    def test_white_space_round_every_kind_of_tag(self):
        gaps = ["", "\n", " \t", "a ", "\n \xa0", " \n\n b"]
        signs = ["", "-", "+"]
        tags = [f"{{%{a} set x = 1 {b}%}}" for a in signs for b in signs]
        tags += [f"{{#{a} note {b}#}}" for a in signs for b in signs]
        tags += [f"{{{{{a} 1 {b}}}}}" for a in signs for b in signs[:2]]
        cases = itertools.product(gaps, tags, gaps)
        self.assert_render_alike([(before + tag + after) * 2 for before, tag, after in cases])

    def test_floats_print_as_in_python(self):
        chance = random.Random(1)
        floats = [struct.unpack("d", chance.randbytes(8))[0] for _ in range(500)]
        floats += [scale * 10.0**power for scale in (1, -1.5, 1 / 3) for power in range(-8, 24)]
        floats = [value for value in floats if value == value] + [0.0, -0.0, 5e-324, 0.1 + 0.2]
        sources = ["{{ floats }}", "{{ floats | tojson }}"]
        self.assert_render_alike(sources, {"floats": floats})


if __name__ == "__main__":
    unittest.main()
