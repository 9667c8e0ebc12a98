from support import write


def test_a_sample_is_seeded_and_a_larger_one_contains_the_smaller(lab):
    write(lab.root, "datasets/many.csv", "id,input\n" + "\n".join(f"t{n},{n}" for n in range(50)))

    def pin(seed=0, **dataset):
        plan = lab.plan({"factory_id": "score", "dataset": {"id": "many", **dataset}, "seed": seed})
        return plan.pins["dataset:many"]

    # Other tasks would make `resume` pay for new runs.
    five = ["t34", "t17", "t23", "t45", "t1"]
    assert pin(sample=5) == pin(task_ids=five)
    assert pin(sample=7) == pin(task_ids=[*five, "t2", "t25"])
    assert pin(sample=99) == pin()
    assert pin(sample=5, seed=1) != pin(sample=5)
