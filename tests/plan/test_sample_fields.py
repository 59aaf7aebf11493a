"""A sample's fields are a plain dict, and predictions depend on those that were read."""

import pytest

import gridrank
from dependency_support import project, write


@pytest.mark.long
@pytest.mark.parametrize(
    "read",
    [
        "sample.fields['weather']",
        "msgspec.json.encode(sample.fields).decode()",
        "vars(sample)['fields']['weather']",
        "pickle.loads(pickle.dumps(sample)).fields['weather']",
        "dataclasses.replace(sample, image=None).fields['weather']",
        "sample.prepared",
    ],
)
def test_a_condition_column_that_the_predictor_reads_is_predicted_again(tmp_path, read):
    code = f"""
    import dataclasses, msgspec, pickle
    class Mine(Model):
        if {read == "sample.prepared"}:
            def prepare_sample(self, sample):
                return sample.fields["weather"]

        def answer(self, sample):
            self.handicap = 8 * ("night" in {read})
            return super().answer(sample)
    """
    toy = project(tmp_path, code)
    assert gridrank.run(toy.grid) == (6 / 8 + 0) / 2
    truth = (toy.folder / "truth.csv").read_text()
    write(toy, {"truth.csv": truth.replace("night_0,a,night", "night_0,a,day")})
    assert gridrank.run(toy.grid) == pytest.approx((7 / 9 + 0) / 2)


def test_a_predictor_may_treat_its_fields_as_a_dict(tmp_path):
    code = """
    import copy, dataclasses, gridrank, omegaconf, yaml
    class Mine(Model):
        def answer(self, sample):
            plain, fields = {"weather": sample.id.split("_")[0]}, sample.fields
            assert dataclasses.asdict(sample)["fields"] == copy.deepcopy(sample).fields == plain
            assert yaml.safe_load(yaml.safe_dump(fields)) == plain
            assert omegaconf.OmegaConf.create(fields) == plain
            assert gridrank.Sample(**vars(sample)).fields == plain
            return super().answer(sample)
    """
    assert gridrank.run(project(tmp_path, code).grid) == 0.75
