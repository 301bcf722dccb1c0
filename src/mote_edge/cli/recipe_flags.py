"""Flags that set how tasks are learned and decided, which `train`, `experiment` and `export` share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

from mote_edge.cli.options import number, whole_number

RECIPE_NAMES = ("default", "mote-paper", "tuna-paper")


RECIPE_FLAGS: dict[str, dict[str, Any]] = {
    "experts": {"choices": ("full",), "help": "give every task an expert, and run all on every frame"},
    "placement": {"choices": ("parallel", "sequential"), "help": "the adapter beside the MLP, or after it"},
    "rank": {"type": whole_number(1, 4096), "metavar": "N", "help": "the adapter's rank"},
    "framing": {
        "choices": ("centre", "square", "whole"),
        "help": "show the backbone the centre, the largest square, or the whole picture (default: as needed)",
    },
    "mirror": {
        "choices": ("auto", "yes", "no"),
        "help": "train on mirrored views too (default: unless two classes mirror each other)",
    },
    "epochs": {"type": whole_number(0, 1000), "metavar": "N", "help": "a task's epochs"},
    "batch_size": {
        "type": whole_number(1, 65_536),
        "metavar": "N",
        "help": "images a step, on all GPUs together",
    },
    "learning_rate": {"type": number(0, 10), "metavar": "X", "help": "where the cosine schedule starts"},
    "weight_decay": {"type": number(0, 10), "metavar": "X", "help": "the optimiser's weight decay"},
    "margin": {"type": number(0, 2), "metavar": "X", "help": "the cosine margin"},
    "orthogonality": {
        "type": number(0, 1000),
        "metavar": "X",
        "help": "the weight of TUNA's penalty; 0 is off",
    },
}


def add_training(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--backbone",
        metavar="NAME",
        help="dinov2-small (default), dinov2-base, vit-base-in21k, a ViT's name on huggingface.co, or a path",
    )
    parser.add_argument("--size", type=whole_number(1, 1024), metavar="PX", help="input size (default: 224)")
    add_compute(parser)
    group = parser.add_argument_group("changes to the recipe")
    for name, settings in RECIPE_FLAGS.items():
        group.add_argument(f"--{name.replace('_', '-')}", **settings)


def add_preset(parser: ArgumentParser, does: str) -> None:
    presets = "fast is 98 px in int8, balanced is 140 px in int8, accurate is 224 px in auto"
    presets += ", large is 224 px in auto on dinov2-base"
    parser.add_argument(
        "--preset", choices=("fast", "balanced", "accurate", "large"), help=f"{does} ({presets})"
    )


def add_compute(parser: ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", metavar="D", help="auto (default), cpu, cuda or cuda:N")
    parser.add_argument(
        "--micro-batch",
        type=whole_number(1, 32),
        metavar="N",
        help="images at once; lower it if memory runs out (default: 8, and 32 on a GPU)",
    )


def recipe_changes(arguments: Namespace) -> dict[str, Any]:
    return {name: value for name in RECIPE_FLAGS if (value := getattr(arguments, name)) is not None}


def add_rule(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--rule",
        metavar="NAME",
        help="another decision rule than the recipe's: open-set, class-means, mote, mote-average, "
        "mote-filter, mote-confidence, mote-scs, mote-whitened, tuna, tuna-select or tuna-whitened",
    )
    parser.add_argument("--gamma", type=number(0, 1000), metavar="X", help="a fixed gamma for the rule mote")


def under_torchrun(command: Callable[[Namespace], None]) -> Callable[[Namespace], None]:
    """Let a command that trains run under torchrun too."""

    def run(arguments: Namespace) -> None:
        from mote_edge.train.fit.distributed import run_distributed

        run_distributed(lambda: command(arguments), arguments.device, arguments.micro_batch)

    return run
