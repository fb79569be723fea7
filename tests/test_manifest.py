import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_agent.case import Case
from harness_agent.errors import InputError
from harness_agent.files import digest
from harness_agent.manifest import load_manifest
from harness_agent.taxonomy import KEYS, Family, Law, parse_keys
from helpers import route_case, write_manifest

CLEAN = json.dumps({"cases": [route_case("7", "W+left", "right")]}, indent=1)


def load(tmp_path, content):
    (path := tmp_path / "manifest.json").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_manifest(path)


@pytest.mark.parametrize(
    "variant",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace('"7"', "7"),
        CLEAN.replace("W+left", "Left + w"),
        CLEAN.replace("W+left", "forward+cam_left").replace('"right"', '"YAW_RIGHT"'),
        CLEAN.replace("exploratory_transition", " Exploratory Transition"),
        CLEAN.replace("navigation", "Navigation."),
        CLEAN.replace("probe_family", "Probe_Family"),
        CLEAN.replace('"taxonomy"', '"world": null, "taxonomy"'),
    ],
)
def test_a_manifest_as_people_save_it_is_the_clean_one(tmp_path, variant):
    assert digest(load(tmp_path, variant).cases) == digest(load(tmp_path, CLEAN).cases)


@pytest.mark.parametrize(
    ("cases", "named"),
    [
        ([{"case_id": "a"}, {"case_id": "A"}], "case 'A': case_id: an earlier case"),
        ([route_case("a", "jump")], r"case 'a': interaction.action.chunks.0.actions.0: unknown key 'jump'"),
        ([route_case("a", "W+S")], "case 'a'.*opposite keys"),
        ([route_case("a", "W", family="dancing")], "case 'a': taxonomy.probe_family"),
        ([{"case_id": "../x"}], r"case '../x': case_id: .* can't name a file"),
        ([{"case_id": "a\\b"}], "case_id: .* can't name a file"),
        ([{"taxonomy": {}}], "case 1: case_id: Field required"),
        ([{"case_id": "a", "non_model_facing": {"target_box": [10, 20, 200, 300]}}], "target_box: .*fractions"),
        (
            [
                route_case(
                    "a", "W", non_model_facing={"return_window": {"reference_chunk": "c01", "return_chunk": "c09"}}
                )
            ],
            "case 'a'.*return_window names the chunk 'c09'",
        ),
        ([{"case_id": "a", "interaction": {"action": {"chunks": [{"chunk_id": "c01"}]}}}], "chunks.0: a chunk needs"),
        ([], "cases: List should have at least 1"),
    ],
)
def test_a_wrong_manifest_is_refused_with_the_case_and_field(tmp_path, cases, named):
    with pytest.raises(InputError, match=named):
        load_manifest(write_manifest(tmp_path / "manifest.json", *cases))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"cases": [}', "line 1 column 12"),
        ("[]", "expected an object"),
        ("[" * 100_000, "nested too deeply"),
        ('{"cases": [{"case_id": "é"}]}'.encode("cp1252"), "save it as UTF-8"),
        ('{"cases": [{"case_id": "a", "case_id": "b"}]}', "given twice"),
    ],
    ids=["syntax", "list", "deep", "encoding", "repeated key"],
)
def test_an_unreadable_manifest_names_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, content)


def test_unknown_fields_are_kept():
    case = Case.model_validate({"case_id": "a", "suite": "x", "world": {"source_tags": {"style": "ink"}}})
    assert case.model_dump()["suite"] == "x"
    assert case.model_dump()["world"]["source_tags"]["style"] == "ink"


def test_images_are_found_beside_the_manifest_then_in_the_working_folder(tmp_path, monkeypatch):
    case = {"case_id": "a", "world": {"initial_observation": {"path": "images\\a.png"}}}
    path = write_manifest(tmp_path / "lists" / "manifest.json", case)
    monkeypatch.chdir(tmp_path)
    manifest = load_manifest(path)
    with pytest.raises(InputError, match=r"initial_observation\.path: no file"):
        manifest.initial_image(manifest.cases[0])
    for folder in (tmp_path, tmp_path / "lists"):
        (folder / "images").mkdir()
        (folder / "images" / "a.png").touch()
        assert manifest.initial_image(manifest.cases[0]) == folder.resolve() / "images" / "a.png"
    assert load_manifest(path, tmp_path).initial_image(manifest.cases[0]) == tmp_path.resolve() / "images" / "a.png"


@pytest.mark.parametrize(
    ("fields", "family"),
    [
        ({}, Family.NO_ACTION),
        ({"interaction": {"action": {"text": "Open the door."}}}, Family.INTENTIONAL),
        ({"interaction": route_case("a", "W")["interaction"]}, Family.EXPLORATORY),
        ({"non_model_facing": {"physical_engine": {"model_id": "projectile_2d"}}}, Family.PHYSICAL),
    ],
)
def test_a_case_without_a_family_takes_the_one_its_fields_imply(fields, family):
    assert Case.model_validate({"case_id": "a"} | fields).family == family


@pytest.mark.parametrize(
    ("scene", "law"),
    [
        ("pendulum_setup", Law.PENDULUM),
        ("projectile_field", Law.PROJECTILE),
        ("rolling_incline", Law.INCLINE),
        ("spring_meadow", None),
    ],
)
def test_scenes_imply_their_law(scene, law):
    assert Case.model_validate({"case_id": "a", "world": {"source_tags": {"scene": scene}}}).law == law


@given(st.lists(st.sampled_from(list(KEYS)), min_size=1, unique_by=lambda key: KEYS[key][0]), st.randoms())
def test_keys_mean_the_same_in_any_order_and_case(keys, random):
    typed = [random.choice([key.upper(), key.lower(), f" {key} "]) for key in random.sample(keys, len(keys))]
    assert parse_keys("+".join(typed)) == parse_keys("+".join(keys))
    assert set(parse_keys("+".join(typed))) == set(keys)


def test_field_names_and_accents_are_read_however_they_are_spelt(tmp_path):
    (image := tmp_path / "caf\u00e9.png").touch()
    fields = {"caseId": "a", "world": {"initialObservation": {"path": "cafe\u0301.png"}}}
    manifest = load_manifest(write_manifest(tmp_path / "manifest.json", fields))
    assert manifest.initial_image(manifest.cases[0]).samefile(image)
