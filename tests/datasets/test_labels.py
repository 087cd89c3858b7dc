import pytest

from adpipe.datasets.labels import has_dementia

DEMENTIA = (
    "AD;Dementia;probable AD;Alzheimer's disease;AD Dementia;mild dementia;Demented;dementia due to AD;FTD;"
    "vascular dementia;MCI to Dementia;MCI to AD;mci->ad;MCI \u2192 AD;MCI-to-AD;MCI_to_dementia;MCI2AD;MCItoAD;"
    "NL to Dementia;converted to AD;Conversion: MCI to Dementia;MCI converted to AD;progressed from MCI to AD"
)
FREE = (
    "CN;healthy control;MCI;LMCI;aMCI;amnestic MCI;sMCI;stable MCI;SMC;MCI due to AD;mild cognitive impairment;"
    "NL to MCI;MCI to NL;Dementia to MCI;Stable: MCI to MCI;no dementia;non-demented;reverted to normal"
)
UNKNOWN = (
    "progressed?;unknown;MCI?;AD?;MCI/AD;MCI-AD;MCI or AD;not MCI;MCI converter;MCI-C;pMCI;suspected AD;not AD;"
    "preclinical AD;at risk of dementia;family history of AD;AD dem cannot be primary;lost to follow-up;"
    "did not convert to AD;MCI to ?;deceased;2"
)


@pytest.mark.parametrize(
    ("labels", "state"), [(DEMENTIA, True), (FREE, False), (UNKNOWN, None)], ids=["yes", "no", "unknown"]
)
def test_a_label_states_only_what_it_says(labels, state):
    assert [label for label in labels.split(";") if has_dementia(label) is not state] == []


def test_a_label_that_is_not_understood_decides_no_outcome(folder):
    last = {"a": "MCI to Dementia", "b": "MCI", "c": "MCI, progressed?"}
    rows = "".join(f'{name},{name}.nii,0,MCI\n{name},,36,"{label}"\n' for name, label in last.items())
    subjects = folder.manifest("subject,t1w,months,diagnosis\n" + rows).values()
    outcomes = [(subject.baseline.conversion_months, subject.baseline.followed_months) for subject in subjects]
    assert outcomes == [(36, 0), (None, 36), (None, 0)] and "progressed? is not understood" in folder.notes
