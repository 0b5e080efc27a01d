"""Sorts a provider's errors: those that pass, those of one item, and those that every call would meet."""

import re
from collections.abc import Callable

from evalhub.lib.outbound import AddressRefusedError, NoAnswerError, RefusedError, SlowAnswerError
from evalhub.work.calls import MAX_ATTEMPTS, MAX_TIMEOUTS, CallError, tries_after

from .complaints import Complaint

# The codes are Langfuse's.
BAD_KEY = "LLM_CONNECTION_AUTH_INVALID"
NO_CREDIT = "LLM_CONNECTION_BILLING_EXHAUSTED"
UNREACHABLE = "LLM_CONNECTION_ENDPOINT_UNREACHABLE"
NO_MODEL = "EVAL_MODEL_UNAVAILABLE"
NOT_READY = "PROVIDER_ACCOUNT_NOT_READY"
NO_CONNECTION = "LLM_CONNECTION_MISSING"
NO_DEFAULT = "DEFAULT_EVAL_MODEL_MISSING"

_MEANINGS = {
    BAD_KEY: "refused the key. Enter a valid key that may use this model",
    NO_CREDIT: "has no credit left, or a spending limit was reached. Add credit there, or raise the limit",
    NO_MODEL: "has no such model for this key. Check the model's name and the address",
    NOT_READY: "does not serve this account. Check the account there",
}


def _any_of(*wordings: str) -> re.Pattern[str]:
    """A space stands for an underscore too, so that one wording fits a sentence and a code."""
    return re.compile("|".join(wordings).replace(" ", "[ _-]"), re.IGNORECASE)


# A few words of the same sentence.
_THEN = r"[^.!?]{0,40}?"
_MONEY = r"(credits?|balance(?!r)|funds|(?<!thinking.)(?<!token.)(?<!retry.)budget|spend(ing)? (limit|cap))"
_KEY = r"(api ?key|x-api-key|\bkey|(access|auth|api|bearer) token|credentials?)"
_WITHDRAWN = r"(revoked|expired|disabled|deactivated|suspended|leaked|blocked|deleted)"
# Providers send these with almost any status below 500. The first that fits decides.
_LASTING = {
    NO_CREDIT: _any_of(
        rf"{_MONEY}{_THEN}(exceeded|exhausted|depleted|reached|too low|used up|insufficient|run out)",
        rf"(?<!rate.limit.)(exceeded|reached|crossed){_THEN}{_MONEY}",
        rf"(insufficient|not enough|out of|used all|\bno\b|n't have (any|enough)){_THEN}{_MONEY}",
        rf"(reached|exceeded){_THEN}(API|monthly) usage limit|(organization|project) usage limit exceeded",
        r"insufficient (user )?quota|exceeded current quota|OpenAIException - You exceeded your current quota",
        r"key limit exceeded|billing (error|hard limit|not active|disabled)|payment required|arrearage|余额不足",
        rf"billing{_THEN}(not (active|enabled)|disabled|to be enabled)|enable billing|invalid payment instrument",
    ),
    BAD_KEY: _any_of(
        r"(invalid|incorrect|wrong|expired|revoked) (api ?key|x-api-key|(access|auth|api|bearer) token|credentials)",
        rf"{_KEY} (is |was |has |has been |was reported as )?{_WITHDRAWN}",
        r"api ?key (is )?(not valid|invalid|not found)|invalid grant|key creator not member|cmek (key|not approved)",
        r"UnrecognizedClient|InvalidClientTokenId|InvalidSignature|IncompleteSignature|ExpiredToken|NotAuthorized",
    ),
    NOT_READY: _any_of(
        rf"(account|organi[sz]ation|project|workspace|consumer|team){_THEN}(deactivated|suspended|on hold)",
        r"(account|organi[sz]ation|project|workspace|team) (is|was|has been) (disabled|blocked|archived|terminated)",
        r"access (was )?terminated|organization must be verified|use case details|service disabled",
        r"unsupported country|location is not supported|OptInRequired|FTUFormNotFilled",
    ),
    NO_MODEL: _any_of(
        r"model (not found|decommissioned)|not a valid model|(invalid|unknown) model(?! (input|output|response))",
        r"model not exist|DeploymentNotFound|(not have|n't have|not allowed to) access (to )?(the )?model",
        r"model identifier is invalid|on-demand throughput isn.t supported",
    ),
}
_BY_STATUS = {401: BAD_KEY, 402: NO_CREDIT, 404: NO_MODEL}
# What shows that a 403 is about the caller. A bare one may be a firewall's answer to one item's text.
_ABOUT_ACCESS = _any_of(
    _KEY, _WITHDRAWN.replace("|blocked", ""), r"permission|authori[sz]|authenticat|access|scope|\btoken\b|region"
)
# These pass by themselves, even where they speak of quotas, budgets or billing.
_SHORT_LIMIT = _any_of(r"per (min|sec)|\b[RT]PM\b|in flight")
# Bedrock gives these the statuses 400 and 424, although a later attempt may succeed.
_PASSING = _any_of(r"ThrottlingException|ServiceQuotaExceededException|ModelErrorException")
_ABOUT_THE_ITEM = _any_of(
    r"context (length|size|window|limit)|too (long|large)|too many tokens|maximum number of tokens|token count",
    r"content (filter|polic|management|violat)|moderat|flagged|guardrail|safety|usage (polic|guideline)|violat",
    r"prompt injection|invalid prompt|inappropriate|prohibited|bio policy|request blocked",
    r"image|media (type|urls)|multimodal|\bvision|url (sources|fetch)",
)
_ABOUT_THE_MODE = _any_of(
    r"response format|json schema|output config|structured output|tool (choice|use|call)|\btools\b|requested parameters"
)
_UNSUPPORTED = _any_of(
    r"support|unrecognized|unknown|unexpected|not (permitted|allowed|implemented)|extra forbidden|requires|no endpoints"
)
_LIMIT = _any_of(r"max (completion |output )?tokens")
_TEMPERATURE = _any_of(r"temperature")
_OUT_OF_RANGE = _any_of(r"range|between|(less|greater) than|at (most|least)|m(ax|in)imum|must be in|[<>]=")


class RequestRefusedError(CallError):
    """A refusal that may be about the way in which JSON was asked for."""


class TemperatureRefusedError(RequestRefusedError):
    """The model takes no temperature but its own."""


class LimitNameRefusedError(CallError):
    """The server does not know the token limit by the name that was sent."""


def from_exception(error: RefusedError | NoAnswerError, redact: Callable[[str], str]) -> CallError:
    """Sort the error of a request that got no answer."""
    if isinstance(error, RefusedError):
        return CallError(str(error), blocks=UNREACHABLE if isinstance(error, AddressRefusedError) else "")
    if isinstance(error, SlowAnswerError):
        return CallError("The model did not finish in time. If it rambles, set a token limit.", tries=MAX_TIMEOUTS)
    return CallError(redact(f"The provider did not answer: {error}"), tries=MAX_ATTEMPTS)


def from_complaint(complaint: Complaint, prompt: str) -> CallError:
    status, said = complaint.status, f"{complaint.status}: {complaint.message[:500]}"
    if (status in (402, 403, 429) and complaint.mentions(_SHORT_LIMIT)) or _PASSING.search(complaint.codes):
        return CallError(f"The provider answered {said}", tries=MAX_ATTEMPTS, retry_after=complaint.wait)
    if code := _lasting_cause(complaint, prompt):
        return CallError(f"The provider {_MEANINGS[code]}. It answered {said}", blocks=code)
    if refusal := _refusal(complaint):
        return refusal(f"The provider answered {said}")
    tries = tries_after(status)
    return CallError(f"The provider answered {said}", tries=tries, retry_after=complaint.wait if tries > 1 else 0)


def _lasting_cause(complaint: Complaint, prompt: str) -> str:
    status = complaint.status
    if status >= 500:
        return ""
    for code, wordings in _LASTING.items():
        # An error may quote the prompt, and a judged text must not be able to block its judge.
        is_said = any(found[0].lower() not in prompt.lower() for found in wordings.finditer(complaint.message))
        if is_said or wordings.search(complaint.codes):
            return code
    if status in (403, 404) and _is_about_the_request(complaint):
        return ""
    if status == 403 and complaint.is_json and complaint.mentions(_ABOUT_ACCESS):
        return BAD_KEY
    return _BY_STATUS.get(status, "")


def _is_about_the_request(complaint: Complaint) -> bool:
    if complaint.status == 404:
        # OpenRouter's answer when no server of the model takes images or tools. Other 404s name the model, and a
        # model may be called anything.
        return bool(re.search(r"no endpoints found that (support|can handle)", complaint.message, re.IGNORECASE))
    return complaint.mentions(_ABOUT_THE_ITEM)


def _refusal(complaint: Complaint) -> type[CallError] | None:
    """The kind of error, if the same prompt may be accepted when it is sent in another way."""
    is_unsupported = complaint.mentions(_UNSUPPORTED)
    is_about_the_mode = is_unsupported and complaint.mentions(_ABOUT_THE_MODE)
    if complaint.status not in (400, 422):
        return RequestRefusedError if is_about_the_mode and complaint.status in (404, 500, 501) else None
    if complaint.mentions(_TEMPERATURE):
        return None if complaint.mentions(_OUT_OF_RANGE) else TemperatureRefusedError
    if is_about_the_mode:
        return RequestRefusedError
    if complaint.mentions(_LIMIT):
        return LimitNameRefusedError if is_unsupported and not complaint.mentions(_OUT_OF_RANGE) else None
    return None if complaint.mentions(_ABOUT_THE_ITEM) else RequestRefusedError
