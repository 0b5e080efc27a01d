"""Finds personal data and secrets, for masking and for the gallery's templates.

The gallery copies these modules into its templates' sources, which run in the sandbox. So they import only each other
and libraries that the sandbox has, and no two of them define the same name.
"""
