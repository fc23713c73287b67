"""Wrong edits that the chapter on the whole model must notice: see tests/planting.py."""

EDITS = {
    "Memory": [
        ("states: Tensor  # (B, S, D)\n    mask: Tensor", "mask: Tensor\n    states: Tensor")
    ],
    "Seq2Seq.forward": [("self.encode(source)))", "self.encode(source))).softmax(-1)")],
    "TransformerConfig": [("encoder_layers: int = 6", "encoder_layers: int = 5")],
    "TransformerConfig.__post_init__": [
        ("< 1", "< 0"),
        ("self.width % self.heads", "False"),
        ("self.tied and", "False and"),
    ],
    "Transformer.__init__": [
        ("pre_norm=c.pre_norm", "pre_norm=False"),
        ("inner_dropout=c.inner_dropout", "inner_dropout=c.dropout"),
        ("if parts:", "if False:"),
        ("zeros_", "ones_"),
        ("c.decoder_layers", "c.encoder_layers"),
        ("LayerNorm if c.pre_norm else nn.Identity", "nn.Identity"),
        (" = self.target_embedding.weight", ""),
    ],
    "Transformer.encode": [
        ("layer(x, mask)", "layer(x, None)"),
        ("self.source_embedding", "self.target_embedding"),
        ("self.encoder_norm(x)", "x"),
    ],
    "Transformer.decode": [
        ("causal_mask(target.size(1), target.device)", "None"),
        ("memory.mask", "None"),
        ("self.decoder_norm(x)", "self.encoder_norm(x)"),
    ],
    "count_parameters": [
        ("counts.get(part, 0) + ", ""),
        ("named_parameters()", "named_parameters(remove_duplicate=False)"),
    ],
}
