import verified_bounds as vb


def test_a_whole_remainder_is_a_valid_index_in_one_tube(tmp_path):
    problem = vb.Problem(
        horizon=1,
        integer=["hour"],
        reward="[4, 1, 7][hour % 3]",
        start={"hour": [0, 1000]},
        next={"hour": "hour"},
    )
    result = vb.certify(problem, method="tubes")
    assert (result.lower, result.upper) == (1, 7)
    assert len(result.proof.claims[0].proofs[0].partition.leaves) < 100
    result.save(tmp_path / "hours.vbc")
    assert vb.check(tmp_path / "hours.vbc", exact=True).valid
