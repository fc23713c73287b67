"""Wrong edits that the chapter on layers must notice: see tests/planting.py."""

_LAYER_INIT = [
    (
        "self_attention = MultiHeadAttention(width, heads, inner_",
        "self_attention = MultiHeadAttention(width, heads, ",
    ),
    ("feed_forward, inner_dropout)", "feed_forward, dropout)"),
    ("dropout, pre_norm) for", "dropout, False) for"),
]
EDITS = {
    "sinusoids": [
        ("10_000", "1_000"),
        ("angles.sin(), angles.cos()", "angles.cos(), angles.sin()"),
    ],
    "layer_norm": [("(variance + eps).sqrt()", "(variance.sqrt() + eps)"), (" + bias", "")],
    "LayerNorm.__init__": [("torch.zeros", "torch.ones")],
    "LayerNorm.forward": [(", self.eps", ""), ("self.weight, self.bias", "self.bias, self.weight")],
    "FeedForward.__init__": [("nn.Dropout(dropout)", "nn.Dropout(0.0)")],
    "FeedForward.forward": [(".relu()", ""), ("self.dropout(", "(")],
    "Embedding.__init__": [
        (" / math.sqrt(width)", ""),
        ("persistent=False", "persistent=True"),
    ],
    "Embedding.forward": [
        (" * math.sqrt(self.weight.size(1))", ""),
        ("[:length]", "[:1]"),
        ("self.dropout(vectors + ", "(self.dropout(vectors) + "),
        ("> len(self.positions)", "> 2 * len(self.positions)"),
    ],
    "Residual.__init__": [("nn.Dropout(dropout), pre_norm", "nn.Dropout(dropout), not pre_norm")],
    "Residual.forward": [
        ("return x + ", "return self.norm(x) + "),
        ("x + self.dropout(sublayer(x))", "self.dropout(x + sublayer(x))"),
        ("x + self.dropout(sublayer(x))", "x.detach() + self.dropout(sublayer(x))"),
    ],
    "Parts.swap_into": [
        ('"self_attention" in name', "True"),
        ("(width, hidden, old", "(hidden, width, old"),
        ("LayerNorm) and self.norm", "LayerNorm) and False"),
        ("old.positions = ", ""),
    ],
    "EncoderLayer.__init__": _LAYER_INIT,
    "EncoderLayer.forward": [
        ("y, y, mask", "y, y"),
        ("y, y, mask", "y, x, mask"),
        ("second(x", "first(x"),
    ],
    "DecoderLayer.__init__": _LAYER_INIT,
    "DecoderLayer.forward": [
        ("y, y, mask", "y, y, None"),
        ("y, memory, memory_mask", "y, memory, None"),
        ("self.cross_attention", "self.self_attention"),
        ("third(x", "second(x"),
    ],
}
