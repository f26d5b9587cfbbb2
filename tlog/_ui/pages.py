"""Reading an answer one verified page at a time, so that the work follows what is shown and not the log's size."""

from tlog._client.reading import Moment, Reading
from tlog._errors import Unavailable
from tlog._memory import wire
from tlog._memory.answer import Page
from tlog._memory.query import Query


def page_of(reading: Reading, query: Query, moment: Moment, show: str = wire.OPENINGS) -> Page:
    """Where the log withholds a content, the page comes with none: one lost value must not hide the other rows."""
    try:
        return next(reading.pages(query, moment, show))
    except Unavailable as error:
        if error.code != "withheld":
            raise
    return next(reading.pages(query, moment, wire.NOTHING))
