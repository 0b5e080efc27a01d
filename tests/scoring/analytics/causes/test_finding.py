"""The statistics and the grouping, on tables and texts that need no database."""

import random
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scoring.analytics.causes.comments import fits, group_comments, shortened
from scoring.analytics.causes.dips import Side, find_changes, is_worse, worst_stretch
from scoring.analytics.causes.evidence import Counts, Key, Table, bits, fisher
from scoring.analytics.causes.segments import find_segments

pytestmark = pytest.mark.without_database


def table(rows, risk, chance, repeats=1):
    """Each row is its fields. Its repeats are one conversation, and fail together."""
    members, fails, clusters = defaultdict(list), [], []
    for number, row in enumerate(rows):
        for key in row.items():
            members[key] += range(len(fails), len(fails) + repeats)
        fails += [chance.random() < risk(row)] * repeats
        clusters += [number] * repeats
    return Table(fails, {Key(*key): own for key, own in members.items()}, clusters)


def traffic(chance, n, **fields):
    columns = [chance.choices(values, k=n) for values in fields.values()]
    return [dict(zip(fields, values, strict=True)) for values in zip(*columns, strict=True)]


def whole(one):
    return Side(one, one.everything)


@pytest.mark.parametrize("cells", [(5, 0, 0, 5), (12, 30, 40, 400), (1033, 286, 2242, 1715), (3, 2, 1, 900)])
def test_the_p_value_is_scipys(cells):
    expected = pytest.importorskip("scipy.stats").fisher_exact([cells[:2], cells[2:]], alternative="greater").pvalue

    assert fisher(Counts(*cells[:2], (1, 1)), Counts(*cells[2:], (1, 1))) == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("sizes", "n", "rate", "repeats"),
    [([4], 400, 0.3, 1), ([2, 5, 40] * 6, 400, 0.3, 1), ([30], 600, 0.02, 1), ([3, 10], 80, 0.3, 6)],
)
def test_random_fields_are_reported_in_at_most_5_percent_of_trials(sizes, n, rate, repeats):
    chance, fields = random.Random(1), {f"f{i}": range(size) for i, size in enumerate(sizes)}
    rows = traffic(chance, n, **fields)

    assert sum(bool(find_segments(table(rows, lambda _: rate, chance, repeats))) for _ in range(100)) <= 5


@pytest.mark.parametrize("seed", range(5))
def test_two_causes_are_found_once_each_among_aliases_parts_and_wholes(seed):
    chance = random.Random(seed)
    rows = traffic(chance, 3000, model="abcd", plan="pqrst", noise="xyz")
    for row in rows:
        row |= {"alias": row["model"] * 2, "vendor": row["model"] in "ab", "build": row["model"] + row["noise"]}

    found = find_segments(
        table(rows, lambda row: 0.05 + 0.5 * (row["model"] == "a") + 0.3 * (row["plan"] == "p"), chance)
    )

    assert [(one.key, one.aliases) for one in found] == [(("model", "a"), [("alias", "aa")]), (("plan", "p"), [])]


def test_a_large_mild_cause_ranks_above_a_small_stark_one():
    chance = random.Random(0)
    rows = traffic(chance, 4000, rare="a" + "b" * 30, common="cd")

    found = find_segments(
        table(rows, lambda row: 1 if row["rare"] == "a" else 0.1 + 0.15 * (row["common"] == "c"), chance)
    )

    assert [one.key.field for one in found] == ["common", "rare"]


@pytest.mark.parametrize(
    ("languages", "risks", "expected"),
    [
        ("eeddd", {"e": 0.1, "d": 0.5}, [(("language", "d"), "mix")]),
        ("eeeedn", {"e": 0.1, "d": 0.5, "n": 0.9}, [(("language", "n"), "mix")]),
        ("eeeed", {"e": 0.1, "d": 0.95}, [(("language", "d"), "rate")]),
        ("eeeed", {"e": 0.3, "d": 0.7}, []),
    ],
)
def test_a_dip_is_put_down_to_the_mix_or_to_a_rate_or_to_neither(languages, risks, expected):
    chance = random.Random(3)
    before, after = (
        whole(table(traffic(chance, 1500, language=mix, plan="pqr"), lambda row: own[row["language"]], chance))  # noqa: B023
        for mix, own in (("eeeed", {"e": 0.1, "d": 0.5}), (languages, risks))
    )

    assert is_worse(before, after)
    assert [(change.key, change.kind) for change in find_changes(before, after)] == expected


def test_a_dip_that_is_over_is_found_and_steady_weeks_have_few():
    chance, rows = random.Random(0), [{"day": n // 100} for n in range(700)]
    days = [bits(range(start, start + 100), 700) for start in range(0, 700, 100)]

    assert worst_stretch(table(rows, lambda row: 0.5 if row["day"] in (3, 4) else 0.1, chance), days) == range(3, 5)
    assert sum(bool(worst_stretch(table(rows, lambda _: 0.2, chance), days)) for _ in range(100)) <= 5


@pytest.mark.parametrize(
    ("template", "details"),
    [
        ("Expected {} but got {}.", ["18", "3.5", "1,200", "-7"]),
        ("No order {} in {}", ["ORD-123", "a3f9c2e1-77", "'big box'", "https://example.com/a?b=1", "x@example.com"]),
        ("期望{}，实际得到{}", ["18", "３５", "「你好」"]),
        (
            "找不到城市{}的天气，请检查{}的拼写",
            ["北京", "上海", "广州", "深圳", "成都", "西安", "武汉", "天津", "重庆"],
        ),
        ("Не найден город {} в списке {}", ["Москва", "Казань", "Омск", "Тверь", "Уфа", "Сочи"]),
        ("المتوقع {} والناتج {}", ["١٢", "٣٤٥", "٧"]),
        ("उत्तर {} नहीं, {} होना चाहिए", ["१२", "३४", "५"]),
        ("Missing keys: {}, {}", ['"a"', '"b", "c"', '"d", "e", "f"']),
    ],
)
def test_comments_that_differ_in_details_are_one_group_and_other_reasons_stay_apart(template, details):
    alike = [template.format(one, one) for one in details] * 10
    others = [
        f"The reply is too {word}: {n} words" for word, count in (("long", 7), ("short", 5)) for n in range(count)
    ]

    groups = group_comments([*alike, *others, "", " "])

    assert [group.n for group in groups] == [len(alike), 7, 5]
    assert groups[1].text == "The reply is too long: … words"


@settings(max_examples=60)
@given(st.lists(st.lists(st.sampled_from([*"ab 1'\"*%中,", "word ", "\n"]), max_size=8).map("".join), max_size=40))
def test_a_groups_wording_picks_exactly_the_comments_that_it_counted(comments):
    for group in group_comments(comments):
        picked = [one for one in comments if fits(one, group.wording)]
        assert sum(not any(fits(one, other) for other in group.others) for one in picked) == group.n


TASKS = [
    ("Where is my order {}? It should have been here {}.", "today yesterday Monday Friday"),
    ("Write a Python function that sorts {} items by {}", "name size date colour"),
    ("请把第{}段关于{}的文章翻译成英文", "天气 历史 音乐 足球"),
    ("Сколько стоит доставка {} коробок в город {}?", "Омск Казань Тверь Сочи"),
    ("ขอสูตรอาหารสำหรับ{}คนที่ทำจาก{}", "ไก่ หมู ปลา กุ้ง"),
]


@pytest.mark.parametrize("tasks", [TASKS, TASKS[2:3]])
def test_themes_separate_tasks_in_any_script(tasks):
    pytest.importorskip("sklearn")
    from scoring.analytics.causes.themes import cluster

    questions = [text.format(n, words.split()[n % 4]) for text, words in tasks for n in range(40)]

    found = sorted(sorted(one.places) for one in cluster(questions))

    assert found == [list(range(start, start + 40)) for start in range(0, len(questions), 40)]
    assert [len(one.places) for one in cluster([*questions[:6], "Do you ship to Norway?", "Is it raining?"])] == [6]
    assert [len(cluster(few)) for few in ([], ["a"] * 4, ["?"] * 6, list("abcdefg"))] == [0, 0, 1, 0]


@pytest.mark.parametrize("filled", [range(16, 30), range(14), [*range(5), *range(21, 30)], range(2, 30, 2)])
def test_empty_buckets_neither_hide_a_dip_nor_make_one(filled):
    chance, rows = random.Random(0), [{"day": day} for day in filled for _ in range(70)]
    days = [bits((n for n, row in enumerate(rows) if row["day"] == day), len(rows)) for day in range(30)]

    for start in filled[2::3]:
        found = worst_stretch(table(rows, lambda row, start=start: 0.6 if row["day"] >= start else 0.05, chance), days)
        assert found == range(start, filled[-1] + 1)
    assert sum(bool(worst_stretch(table(rows, lambda _: 0.2, chance), days)) for _ in range(60)) <= 3


def test_a_later_segments_rates_are_of_the_scores_that_its_p_value_is_about():
    chance = random.Random(0)
    rows = traffic(chance, 2000, model="ab", plan="xy")

    first, second = find_segments(table(rows, lambda row: (row["model"] == "a") / 2 + (row["plan"] == "x") / 5, chance))

    assert (first.without, first.tested, second.without) == ([], (first.inside, first.rest), [first.key])
    assert (second.tested[1].failed, sum(one.read for one in second.tested)) == (0, first.rest.read)


@pytest.mark.parametrize(
    ("text", "short"),
    [("I cannot share that", "I cannot…"), ("น้ำ" * 9, "น้ำ" * 3 + "…"), ("a" * 20, "a" * 10 + "…"), ("Fine", "Fine")],
)
def test_a_label_is_cut_at_a_whole_word_or_grapheme(text, short):
    assert shortened(text, 11) == short


def test_a_themes_label_has_whole_words_and_no_order_number_and_the_others_are_counted():
    pytest.importorskip("sklearn")
    from scoring.analytics.causes.themes import cluster

    thai, japanese = "ขอใบกำกับภาษีสำหรับคำสั่งซื้อ {}", "注文{}はどこにありますか"
    questions = [text.format(10**n) for text, size in ((thai, 30), (japanese, 20)) for n in range(size)]

    found = cluster(questions, [japanese.format(7)] * 3 + ["Is it raining?"])

    assert [(one.label, one.others) for one in found] == [(thai.format("…"), 0), (japanese.format("…"), 3)]
