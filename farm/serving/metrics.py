"""What /metrics reports."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram


class Metrics:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        self.requests = Counter("astral_requests", "Requests answered", ["route", "status"], registry=registry)
        self.seconds = Histogram(
            "astral_request_seconds", "Time to answer", ["route"], buckets=(0.01, 0.1, 1, 10, 100), registry=registry
        )
        self.verdicts = Counter("astral_verdicts", "Verdicts given to clients", ["outcome"], registry=registry)
        self.queued = Gauge("astral_queued_claims", "Claims that are accepted and not yet answered", registry=registry)
        self.hearings = Gauge("astral_open_hearings", "Seats that are sitting for other committees", registry=registry)
        self.batch_questions = Histogram(
            "astral_batch_questions", "Questions put together", buckets=(1, 8, 64, 512, 4096), registry=registry
        )
