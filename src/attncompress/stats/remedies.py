"""What would have let us cut more, for each obstacle."""

from attncompress.cuts.reasons import Reason

REMEDIES = {
    Reason.ARRIVAL_OFF: "Start without `--arrival none`.",
    Reason.RECALL_OFF: "Start without `--recall none`.",
    Reason.NO_RECALL: "Start the client with `attncompress wrap`, which gives it the tool, and allow that tool.",
    Reason.EDITS_OFF: "Start without `--edits never`.",
    Reason.EDITS_STOPPED: "Only new outputs can be cut with this model and server.",
    Reason.THINKING_KEPT: "Start without `--thinking keep`.",
    Reason.THINKING_BOUND: "Give your next task in the same session. An edit can come with that message.",
    Reason.NOTHING_OLD: "Go on working. An output is old after about ten turns.",
    Reason.EDIT_TOO_DEAR: "Go on working. An edit comes once enough old output has built up to repay it.",
    Reason.PAUSED: "Run `attncompress resume`.",
    Reason.HELD: "Compression failed or took too long. Run `attncompress doctor`.",
}
