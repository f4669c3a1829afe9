"""The audit's checks. Each gives findings, and the evidence for them."""
