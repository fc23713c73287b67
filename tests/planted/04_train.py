"""Wrong edits that the chapter on training must notice: see tests/planting.py."""

EDITS = {
    "cross_entropy": [("-log_probs", "log_probs")],
    "loss_totals": [("(1 - smoothing) * plain", "plain"), ("!= PAD", ">= PAD")],
    "Scores.from_totals": [("right / tokens", "right")],
    "teacher_forcing": [("batch.labels", "batch.inputs")],
    "inverse_sqrt_decay": [("math.sqrt(warmup / step)", "warmup / step")],
    "linear_decay": [("total + 1 - step", "total - step")],
    "accumulate": [
        ("totals[0].backward()", "totals[1].backward()"),
        ("totals[0].backward()", "(totals[0] / totals[3]).backward()"),
    ],
    "update": [
        ("shrink / scores.tokens", "shrink"),
        ("optimizer.zero_grad(set_to_none=False)", "pass"),
        ("model.train()", "model.eval()"),
    ],
    "train": [('group.setdefault("peak_lr", group["lr"])', 'group["lr"]')],
    "r_drop": [(".sum(-1) / 2", ".sum(-1)")],
}
