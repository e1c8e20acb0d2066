from fuzz import fuzz


def test_damaged_input_gives_a_result_or_a_clear_error():
    codes, crashes = fuzz(300, most=400)
    assert not crashes and set(codes) == {0, 2} and min(codes.values()) > 50
