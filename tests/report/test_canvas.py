import warnings

from calibrant.report.canvas import png
from calibrant.report.page import Plot


def test_drawing_is_quiet_and_keeps_the_warning_filters_set_meanwhile(recwarn):
    def draw(ax):
        ax.set_title("東京")
        warnings.filterwarnings("ignore", "set meanwhile")

    assert png(Plot("name", "caption", draw)).startswith(b"\x89PNG")
    warnings.warn("set meanwhile", stacklevel=1)
    assert not recwarn.list
