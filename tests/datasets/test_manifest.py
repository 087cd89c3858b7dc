import csv
import io
from datetime import date

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from adpipe.datasets import cells, sheets
from adpipe.datasets.table import subjects_table
from adpipe.errors import InputError

ROWS = [
    ["subject", "t1w", "date", "diagnosis", "age", "sex", "MMSE"],
    ["007", "scans/a.nii", "2020-01-15", "AD", "71.5", "F", "22.5"],
    ["007", "scans/b.nii", "2021-01-20", "AD", "72.5", "F", "20"],
    ["NA", "scans/é.nii", "2020-03-02", "CN", "68", "M", ""],
]
CLEAN = "".join(",".join(row) + "\n" for row in ROWS)
reusing_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def summary(folder, name):
    return [
        (
            s.id,
            s.baseline.diagnosis,
            s.baseline.age,
            s.baseline.sex,
            s.baseline.covariates,
            s.interval_years,
            *(scan.t1w.relative_to(folder.root).as_posix() for scan in s.scans),
        )
        for s in folder.read(name).values()
    ]


EXPECTED = [
    ("007", "AD", 71.5, "F", {"MMSE": "22.5"}, 371 / 365.25, "scans/a.nii", "scans/b.nii"),
    ("NA", "CN", 68, "M", {}, None, "scans/é.nii"),
]
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "german": "sep=;\n" + CLEAN.replace(",", ";").replace(".5", ",5").replace("2020-01-15", "15.01.2020"),
    "spaces": CLEAN.replace(",", " ,\xa0"),
    "title": "Our study, second wave\n\n" + CLEAN + ",,,,,,\n\n# checked twice\n",
    "capitals": CLEAN.replace("subject,t1w", "Subject ID,T1W").replace(",AD,", ",ad,").replace(",F,", ",female,"),
    "windows": CLEAN.replace("/", "\\").replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "controls": CLEAN.replace("CN", "Healthy Control"),
    "reversed": "".join(",".join(row) + "\n" for row in [ROWS[0], *ROWS[:0:-1]]),
    "joined": CLEAN.replace("NA,", ",".join(ROWS[0]) + "\nNA,"),
    "kept as text": CLEAN.replace("007", '="007"', 1).replace("\n007", "\n'007"),
    "units and totals": CLEAN.replace("MMSE\n", "MMSE\n,,,,(years)\n") + "Total,,,,212\nLast edited by the clinic\n",
    "full width": CLEAN.replace("AD,71.5", "\uff21\uff24.,\uff171.5"),
    "missing": CLEAN.replace("M,\n", "M,n/a\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_read_alike(folder, form):
    folder.text("m.csv", FORMS[form])
    assert summary(folder, "m.csv") == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings_read_alike(folder, encoding):
    folder.text("m.csv", CLEAN, encoding)
    assert summary(folder, "m.csv") == EXPECTED


def test_short_utf8_is_never_taken_for_another_encoding(folder):
    assert list(folder.manifest("subject,t1w,site\nЮлия0,€.nii,Ñ\n")) == ["Юлия0"]


def test_workbook_with_typed_and_merged_cells(folder):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet("scans")
    for row in (
        ROWS[0],
        [7, "scans/a.nii", date(2020, 1, 15), "AD", 71.5, "F", 22.5],
        [None, "scans/b.nii", 44216, "AD", 72.5, "F", 20],
        ROWS[3],
    ):
        sheet.append(row)
    sheet["A2"].number_format = "000"
    sheet.merge_cells("A2:A3")
    folder.root.mkdir()
    workbook.save(folder.root / "m.xlsx")
    assert summary(folder, "m.xlsx") == EXPECTED


def test_paths_from_a_windows_drive_keep_what_tells_them_apart(folder):
    wanted = folder.image("s1/t1.nii")
    folder.image("t1.nii")
    subjects = folder.manifest("subject,t1w\na,D:\\study\\s1\\t1.nii\nb,D:\\study\\s2\\t1.nii\n")
    assert subjects["a"].baseline.t1w == wanted
    assert "does not exist" in subjects["b"].problem


def test_every_problem_is_listed_with_its_row(folder):
    problems = folder.refusal(
        "subject,t1w,age,orientation,days\n"
        "a,a.nii,old,,\nb,b.nii,70,LRS,\n,c.nii,70,,\nd,d.nii,70,,\nd,d.nii,70,,\ne,e.nii,70,5,,0\nf,f.nii,,,1.095\n"
    )
    causes = {2: "not a number", 3: "axis codes", 4: "no subject", 6: "duplicates", 7: "6 cells", 8: "ambiguous"}
    assert len(problems) == len(causes)
    for row, cause in causes.items():
        assert any(problem.startswith(f"m.csv row {row}") and cause in problem for problem in problems)


@pytest.mark.parametrize("ids", [("a-1", "a_1"), ("ab", "AB"), ("sub-01", "01"), ("ok", "--"), ("ok", "x" * 101)])
def test_ids_that_cannot_name_files_are_refused(folder, ids):
    (problem,) = folder.refusal("subject,t1w\n{},a.nii\n{},b.nii\n".format(*ids))
    assert problem.startswith("m.csv row 3: subject")


def test_ambiguous_dates_stop_until_the_order_is_known(folder):
    text = "subject,t1w,date\na,a.nii,01/02/2020\na,b.nii,02/01/2021\n"
    assert all("ambiguous" in problem and "cohort.date_order" in problem for problem in folder.refusal(text))
    assert folder.manifest(text, date_order="day-first")["a"].followup.days == 336
    assert folder.manifest(text + "b,c.nii,12/31/2020\n")["a"].followup.days == 396
    assert "mixes both" in folder.refusal(text + "b,c.nii,12/31/2020\nc,d.nii,31/12/2020\n")[0]


def test_a_missing_scan_is_its_subjects_problem(folder):
    folder.image("a.nii")
    subjects = folder.manifest("subject,t1w,days\na,a.nii,0\nb,gone.nii,0\nc,,0\nd,a.nii,0\nd,lost.nii,365\n")
    assert not subjects["a"].problem
    assert "gone.nii does not exist (t1w, m.csv row 3)" in subjects["b"].problem
    assert "names no scan" in subjects["c"].problem
    assert "lost.nii" in subjects["d"].problem


def test_rows_of_maps_or_labels_alone(folder):
    subjects = folder.manifest("subject,gm,dm,labels,days\na,g,d,,\nb,,,l,\nc,g0,,,0\nc,g1,d1,,365.25\n")
    assert list(subjects["a"].baseline.files) == ["gm", "dm"]
    assert list(subjects["b"].baseline.files) == ["labels"]
    assert [path.name for path in subjects["c"].baseline.files.values()] == ["g0", "d1"]
    assert (subjects["c"].followup, subjects["c"].interval_years) == (None, 1)


def test_nc_beside_converters_is_no_control(folder):
    subjects = folder.manifest("subject,t1w,diagnosis\na,a,C\nb,b,NC\nc,c,HC\n")
    assert [subject.baseline.diagnosis for subject in subjects.values()] == ["C", "NC", "CN"]


def test_covariates_are_numbers_only_where_all_are(folder):
    folder.manifest("subject,t1w,score,code,interval_years,site\na,a,-1.5,007,9,01\nb,b,,12,9,02\n")
    first = subjects_table(folder.cohort).iloc[0]
    assert list(first[["score", "code", "input_interval_years", "site"]]) == [-1.5, "007", 9, "01"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.csv", "", "no header row"),
        ("m.csv", "name,file\na,b\n", "no header row"),
        ("m.csv", "subject,t1w\n", "no T1 scans"),
        ("m.csv", "subject,t1w,T1w\na,b,c\n", "two columns"),
        ("m.csv", 'subject,t1w\na,"a.nii\nb,b.nii\n', "opens a quote"),
        ("m.csv", "subject\0\0\1", "no CSV"),
        ("m.xlsx", "subject,t1w\n", "no XLSX"),
        ("absent.csv", None, "does not exist"),
    ],
)
def test_what_is_no_manifest(folder, name, content, cause):
    assert cause in folder.refusal(content, name)[0]


def test_size_limits(folder, monkeypatch):
    with folder.text("m.csv", CLEAN).open("ab") as stream:
        stream.truncate(cells.MAX_TABLE_MB * 10**6 + 1)
    assert "past the limit" in folder.refusal()[0]
    monkeypatch.setattr(sheets, "MAX_ROWS", 2)
    assert "more than 2 rows" in folder.refusal(CLEAN)[0]


@reusing_folder
@given(
    st.text(st.characters(categories=["L", "N", "P", "S"]), max_size=12).map("s{}".format),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_id_stays_as_written(folder, subject, separator, encoding):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([["subject", "t1w"], [subject, "a.nii"]])
    folder.text("m.csv", text.getvalue(), encoding)
    assert list(folder.read("m.csv")) == [subject]


@reusing_folder
@given(st.integers(0, len(CLEAN)), st.integers(0, 6), st.text(',;"\n\r\t\\/~-.09aé\0', max_size=5))
def test_a_damaged_manifest_is_read_or_refused_by_name(folder, place, cut, inserted):
    try:
        assert folder.manifest(CLEAN[:place] + inserted + CLEAN[place + cut :])
    except InputError as error:
        assert all("m.csv" in problem for problem in error.args)


def test_one_site_has_one_spelling(folder):
    sites = [
        "london",
        "London",
        "LONDON",
        "St. Mary's",
        "st marys",
        "St. Mary's",
        "7",
        "07",
        "7.0",
        "7",
        "1-11",
        "11-1",
    ]
    rows = "".join(f"s{n:02},a.nii,{site}\n" for n, site in enumerate(sites))
    found = [subject.baseline.site for subject in folder.manifest("subject,t1w,site\n" + rows).values()]
    assert found == ["London"] * 3 + ["St. Mary's"] * 3 + ["7"] * 4 + ["1-11", "11-1"]


@pytest.mark.parametrize("age", ["0", "7.3", "17", "-70", "125", "730"])
def test_an_age_that_no_adult_has_is_an_error(folder, age):
    (problem,) = folder.refusal(f"subject,t1w,age\na,a.nii,18\nb,b.nii,{age}\n")
    assert problem.startswith(f"m.csv row 3: age '{age}'")


def test_an_age_range_fails_its_subject_alone(folder):
    folder.image("a.nii")
    subjects = folder.manifest("subject,t1w,age\na,a.nii,70\nb,a.nii,70-75\n")
    assert not subjects["a"].problem and "row 3: age '70-75' is a range" in subjects["b"].problem


def test_sex_is_all_codes_or_all_letters(folder):
    subjects = folder.manifest("subject,t1w,sex\na,a,1\nb,b,1.0\nc,c,2\n")
    assert [subject.baseline.sex for subject in subjects.values()] == ["1", "1", "2"]
    (problem,) = folder.refusal("subject,t1w,sex\na,a,M\nb,b,female\nc,c,2\n")
    assert problem.startswith("m.csv row 4: sex is '2'")
