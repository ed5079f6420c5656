from wakeline.workers.tools.schema_validation import validation_error


def test_a_schema_that_doubles_with_each_level_is_given_up():
    twice = {"anyOf": [{"properties": {"a": {"$ref": "#"}}, "required": [name]} for name in "xy"]}
    value = {}
    for _ in range(30):
        value = {"a": value}

    assert validation_error(twice, value) is None
    assert "is not valid under any" in validation_error(twice, {"a": {}})
