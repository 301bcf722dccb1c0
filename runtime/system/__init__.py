"""What every part needs: errors, progress, wording, and facts about this machine."""

from mote_edge.runtime.system.environment import prepare_environment

prepare_environment()  # here, as `import mote_edge` passes through before any library loads
