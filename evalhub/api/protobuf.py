"""OTLP answers an error in the encoding of the request, so a protobuf request gets a `google.rpc.Status`."""

from google.rpc import code_pb2
from google.rpc.status_pb2 import Status

PROTOBUF = "application/x-protobuf"
RPC_CODES = {
    400: code_pb2.INVALID_ARGUMENT,
    401: code_pb2.UNAUTHENTICATED,
    403: code_pb2.PERMISSION_DENIED,
    404: code_pb2.NOT_FOUND,
    405: code_pb2.UNIMPLEMENTED,
    413: code_pb2.RESOURCE_EXHAUSTED,
    500: code_pb2.INTERNAL,
    503: code_pb2.UNAVAILABLE,
}


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def rpc_status(status: int, message: str) -> Status:
    return Status(code=RPC_CODES.get(status, code_pb2.UNKNOWN), message=message)
