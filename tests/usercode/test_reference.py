import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raycascade import RaycascadeError
from raycascade.models.spec import ModelSpec
from raycascade.specs import split_spec
from raycascade.usercode.reference import Reference
from raycascade.usercode.source import pack, unpacked


def test_a_spec_with_everything():
    spec = ModelSpec.of(
        "1.10=tests.examples:Glider, method=007,code=tests,a=[1, 2],b=False,c=w/1_0.pt,d=2024_01"
    )
    assert (spec.label, spec.method, spec.reference.code) == ("1.10", "007", "tests")
    assert spec.reference.arguments == {"a": [1, 2], "b": False, "c": "w/1_0.pt", "d": "2024_01"}
    assert ModelSpec.of("tests.examples:Glider").label == "Glider"
    nested = split_spec("""a:b,model="c.py:d,e=1",f='g,h=2',i=it's""")
    assert nested == ("a:b", {"model": "c.py:d,e=1", "f": "g,h=2", "i": "it's"})
    escaped = ModelSpec.of('tests.examples:Glider,arguments={"method": "rk4"}')
    assert (escaped.method, escaped.reference.arguments) == (None, {"method": "rk4"})


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("model.py", "Expected package.module:name or file.py:name"),
        ("tests.examples:Glider,a=1,a=2", "'a' is given twice"),
        ("tests.examples:Glider,label==SUM(A1)", "label: string should match"),
        ("tests.examples:Glider,code=nowhere", "code folder .* does not exist"),
    ],
)
def test_bad_specs(spec, message):
    with pytest.raises(RaycascadeError, match=message):
        ModelSpec.of(spec)


@settings(max_examples=200, derandomize=True)
@given(st.text("ab1,=[]{}'\": .-\\\x00", max_size=20))
def test_any_text_parses_or_is_refused(text):
    try:
        assert text.strip().startswith(split_spec(text)[0])
    except RaycascadeError:
        assert text.count("=") > 1


def test_files_of_one_name_and_edits_are_told_apart(tmp_path):
    for folder, value in (("a", 1), ("b", 2), ("a", 3)):
        (tmp_path / folder).mkdir(exist_ok=True)
        (file := tmp_path / folder / "random.py").write_text(f"VALUE = {value}")
        assert Reference.of(f"{file}:VALUE").load() == value


def test_a_code_folder_travels_without_results_or_hidden_files(tmp_path):
    names = ["net.py", "parts/layer.py", "w.bin", ".env", "bank/manifest.json", "bank/big.parquet"]
    for name in names:
        (path := tmp_path / "code" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("VALUE = 1")
    source = Reference.of(f"net.py:VALUE,code={tmp_path / 'code'}").source
    archive = pack(source)
    shutil.rmtree(tmp_path / "code")
    copy = unpacked(source, archive)
    files = {path.relative_to(copy.root).as_posix() for path in copy.root.rglob("*.*")}
    assert files == set(names[:3])
    assert copy.is_here()
