"""Table 3 of the 2017 paper on Multi30k, and four parts that it does not take out."""

from study import chapter

book = chapter("further/why_it_works.ipynb")

SETTINGS = dict(data="multi30k", recipe="quick", heads=8, encoder_layers=2, vocab_size=2000)
SETTINGS |= dict(steps=1600, evaluations=0, beam=1)  # four minutes of one CPU core a run
BASE_SEEDS = range(3, 9)  # its luck is in all nine differences
ROWS = {
    "Base, 8 heads": {},
    "1 head": dict(heads=1),
    "2 heads": dict(heads=2),
    "4 heads": dict(heads=4),
    "No scaling": dict(model=book.no_scaling),
    "Learned positions": dict(model=book.learned_positions),
    "No label smoothing": dict(smoothing=0.0),
    "No feed-forward": dict(model=book.no_feed_forward),
    "No positions": dict(model=book.no_positions),
    "No residuals": dict(model=book.no_residuals),
}
