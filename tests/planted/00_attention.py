"""Wrong edits that the chapter on attention must notice: see tests/planting.py."""

EDITS = {
    "split_heads": [("length, heads, width // heads).transpose(1, 2)", "heads, length, -1)")],
    "merge_heads": [("x.transpose(1, 2).flatten(2)", "x.reshape(len(x), x.size(2), -1)")],
    "masked_softmax": [
        ("return scores.softmax(-1)", "return scores.softmax(-2)"),
        ("scores + mask", "scores - mask"),
        ("torch.finfo(scores.dtype).min", "-1e9"),
        ("torch.finfo(scores.dtype).min", "-math.inf"),
        (" * mask", ""),
    ],
    "attention": [
        ("math.sqrt(key.size(-1))", "key.size(-1)"),
        ("key.size(-1)", "value.size(-1)"),
        ("(scores, mask)", "(scores)"),
        ("F.dropout(weights, dropout)", "weights"),
    ],
    "MultiHeadAttention.__init__": [
        ("= heads, dropout", "= 1, dropout"),
        ("= heads, dropout", "= heads, 0.0"),
        (" or width % heads", ""),
    ],
    "MultiHeadAttention.forward": [
        ("self.query(x)", "x"),
        ("self.value(context)", "self.key(context)"),
        ("self.key(context)", "self.key(context.detach())"),
        (" if self.training else 0.0", ""),
        ("values, mask", "values, None"),
        ("weights.detach()", "weights.detach().flip(1)"),
        ("self.output(merge_heads(mixed))", "merge_heads(mixed)"),
    ],
}
