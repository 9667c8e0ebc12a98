def test_html_shows_labels_as_text_and_only_the_first_variants(lab):
    notes = ["<b>bold</b>", *map(str, range(24))]
    html = lab.plan({"factory_id": "score", "factors": {"dimensions": {"note": notes}}})._repr_html_()
    assert "&lt;b&gt;bold&lt;/b&gt;" in html and "<b>bold" not in html
    assert html.count(">v-") == 20 and "and 5 more" in html
