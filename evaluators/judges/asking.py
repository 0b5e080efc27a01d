"""Asks a model for one verdict. Test runs and real runs both come through here. It leaves the database alone."""

import time
from dataclasses import replace

from evalhub.llm.providers import Mode, Reply, Request, complete, without_images
from evalhub.llm.providers.failures import RequestRefusedError, TemperatureRefusedError
from evalhub.llm.services import Model
from evalhub.traces.ingest.mapping.usage import side_total
from evalhub.work.calls import CallError

from ..contract.results import Attempt, Result
from ..contract.samples import Sample
from ..sandbox import ErrorCode, Failure
from .definition import Judge
from .files import load_images
from .replies import NoVerdictError
from .variables import MappingError, NothingToJudgeError

_MAX_KEPT_REPLY = 256 * 1024
_NEXT_MODE = {Mode.SCHEMA: Mode.TOOL, Mode.TOOL: Mode.PLAIN}


def ask(judge: Judge, name: str, model: Model, sample: Sample) -> Result:
    """Get one verdict, starting with the mode that the model is known to follow and falling back if it does not."""
    requests = _Requests(judge, name, model, sample)
    try:
        result = requests.run()
    except NothingToJudgeError as error:
        return Result(skip_reason=str(error), read_spans=judge.reads_spans)
    except MappingError as error:
        return Result(failure=Failure(ErrorCode.INVALID_MAPPING, str(error)), read_spans=judge.reads_spans)
    result.read_spans = judge.reads_spans
    result.attempts, result.logs = requests.attempts, "".join(requests.logs)
    result.latency_ms = sum(attempt.latency_ms for attempt in result.attempts)
    return result


class _Requests:
    """The requests for one verdict. They teach the model's habits only what a later answer has borne out."""

    def __init__(self, judge: Judge, name: str, model: Model, sample: Sample) -> None:
        self.judge, self.name, self.model, self.sample = judge, name, model, sample
        self.attempts: list[Attempt] = []
        self.logs: list[str] = []
        # How the next request is made. This is a copy, which the model's own habits learn from.
        self.habits = replace(model.habits)

    def run(self) -> Result:
        result, was_ignored = Result(), False
        while True:
            try:
                request = self._request()
            except CallError as error:
                self.logs.append(f"{error}\n")
                return Result().fail_call(error)
            try:
                reply = self._call(request)
            except CallError as error:
                if isinstance(error, TemperatureRefusedError) and request.temperature is not None:
                    self.habits.takes_temperature = False
                elif not (isinstance(error, RequestRefusedError) and self._fall_back()):
                    return Result().fail_call(error)
                continue
            # An answer shows that the refusals before it were about the way of asking. A mode that was only ignored
            # is given up when another does better.
            self.model.habits.learn(replace(self.habits, mode=Mode.SCHEMA) if was_ignored else self.habits)
            try:
                if reply.problem:
                    raise ValueError(reply.problem)
                result.scores = self.judge.output.read(reply.text, self.name, self.judge.material(self.sample))
            except ValueError as error:
                if isinstance(error, NoVerdictError) and self._fall_back():
                    self._log(request, f"no verdict. {error}")
                    was_ignored = True
                    continue
                result.refuse(str(error), reply.text)
            else:
                self.model.habits.learn(self.habits)
            self._log(request, "answered")
            return result

    def _fall_back(self) -> bool:
        if self.habits.mode not in _NEXT_MODE:
            return False
        self.habits.mode = _NEXT_MODE[self.habits.mode]
        return True

    def _request(self) -> Request:
        """Raises CallError if an image cannot be read yet."""
        judge, mode, schema = self.judge, self.habits.mode, self.judge.output.schema
        if judge.output.several and self.model.endpoint.adapter == "openai":
            # Without it a small model repeats categories for ever. Other providers refuse the keyword.
            schema["properties"]["score"]["maxItems"] = len(judge.output.categories)
        rendered = judge.render(self.sample, with_instruction=mode is Mode.PLAIN)
        messages = load_images(self.model.connection.project_id, rendered)
        temperature = judge.temperature if self.habits.takes_temperature else None
        return Request(self.model.name, messages, temperature, judge.max_tokens, schema, mode)

    def _call(self, request: Request) -> Reply:
        """Keeps the attempt with what it cost, whatever came of it. Raises CallError."""
        attempt = Attempt(request.model, request.mode.value, without_images(request.messages))
        self.attempts.append(attempt)
        started = time.perf_counter()
        try:
            reply = complete(self.model.endpoint, request)
            attempt.reply, attempt.cost = reply.raw[:_MAX_KEPT_REPLY], self.model.cost_of(reply)
            attempt.input_tokens = side_total(reply.usage, "input")
            attempt.output_tokens = side_total(reply.usage, "output")
            if reply.error:
                raise reply.error
        except CallError as error:
            attempt.error = str(error)
            self._log(request, attempt.error)
            raise
        finally:
            attempt.latency_ms = (time.perf_counter() - started) * 1000
        return reply

    def _log(self, request: Request, outcome: str) -> None:
        left_out = request.temperature != self.judge.temperature
        note = ", without the temperature, which it refuses" if left_out else ""
        self.logs.append(f"{request.model}, by {request.mode}{note}: {outcome}\n")
