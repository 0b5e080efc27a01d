"""The code that runs in the fork server and its children. It imports the standard library only.

A child reads lines of JSON: first its program, then the arguments of each item, or `null` to load the source without
calling it. It answers each line with one frame: `FRAME_START`, JSON, and a newline. Whatever else it writes is a log.
A line that is an object gets no answer: it holds the parameters of the items after it.
After an item that changed its libraries, a Python child says in that item's frame that it is `spent`, and ends.
A frame with `unsent` names a field that the item lacked. One with `restart` says that the child starts the item over.
"""
