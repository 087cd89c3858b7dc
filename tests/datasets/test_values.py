from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adpipe.datasets.values import date_orders, parse_date, parse_number, tesla

SPELLINGS = ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y-%m-%dT23:30:00-05:00", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%d%b%Y"]
days = st.dates(date(1990, 1, 1), date(2040, 1, 1))


@given(days, st.sampled_from([*SPELLINGS, "%d.%m.%Y", "%d-%b-%y"]))
def test_dates_that_say_their_order(day, spelling):
    text = day.strftime(spelling)
    assert parse_date(text, date_orders([text])) == day


@given(st.lists(days, min_size=1, max_size=4), st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d-%m-%Y %H:%M"]))
def test_other_dates_are_right_or_called_ambiguous(column, spelling):
    texts = [day.strftime(spelling) for day in column]
    for day, text in zip(column, texts, strict=True):
        if all(other.day <= 12 for other in column) and day.day != day.month:
            with pytest.raises(ValueError, match="ambiguous"):
                parse_date(text, date_orders(texts))
        else:
            assert parse_date(text, date_orders(texts)) == day


@pytest.mark.parametrize("text", ["2020", "2020-03", "March 2020", "3 March", "2020-02-30", "365", "soon", "9" * 40])
def test_partial_dates_are_refused(text):
    with pytest.raises(ValueError, match="not a whole date"):
        parse_date(text, set())


@pytest.mark.parametrize(
    ("text", "high", "value"),
    [("71,5", 130, 71.5), ("71,125", 130, 71.125), ("1 095", 5e4, 1095), ("1.095,5", 5e4, 1095.5), ("7e1", 130, 70)],
)
def test_numbers(text, high, value):
    assert parse_number(text, 0, high) == value


@pytest.mark.parametrize("text", ["1,095", "inf", "1_0", "-3", "1,2,3", "70 75"])
def test_doubtful_numbers_are_refused(text):
    with pytest.raises(ValueError, match=r"ambiguous|not a number"):
        parse_number(text, 0, 5e4)


def test_field_strengths_are_nominal():
    assert [tesla(text) for text in ("1.494", "2.89362", "1,5 T", "15000", "0.0", None)] == [
        1.5,
        3,
        1.5,
        1.5,
        None,
        None,
    ]
