"""What a bundle can be exported in. The command line reads this before it loads numpy."""

PRECISIONS = ("auto", "fp32", "fp16", "int8")
