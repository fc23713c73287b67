"""Wrong edits that the chapter on data must notice: see tests/planting.py."""

EDITS = {
    "pad": [("), PAD, dtype", "), EOS, dtype")],
    "Batch.inputs": [("[:, :-1]", "[:, 1:]")],
    "Batch.labels": [("[:, 1:]", "[:, :-1]")],
    "Batch.to": [("self.target.to", "self.source.to")],
    "batches_by_pairs": [
        ("start + size]", "start + size - 1]"),
        ("default_rng(seed)", "default_rng(0)"),
    ],
    "_by_length": [("source, -source)", "source, source)")],
    "batches_by_tokens": [("> budget", ">= budget"), ("rng.permutation(", "range(")],
    "_Sentences.__init__": [("*ids, EOS]", "*ids, BOS]")],
    "_Sentences.pad": [("[row + 1]]", "[row + 1] - 1]")],
    "Corpus": [("bool = False", "bool = True")],
    "EncodedPairs.__init__": [("[BOS])", "[EOS])")],
    "EncodedPairs.__len__": [("len(self.lengths)", "self.lengths.size")],
    "EncodedPairs.batch": [("self._target.pad", "self._source.pad")],
    "_tidy": [("text.split()", 'text.split(" ")')],
    "_clean": [("not source or not target", "not source")],
    "hold_out": [("source.casefold()", "source"), (".casefold() not in", " not in")],
    "make_corpus": [("train, valid = hold_out", "_, valid = hold_out")],
}
