"""Teach a task and pack the update for a device: python examples/teach_and_ship.py IMAGES [BACKBONE]

Run it again with each new folder of class folders. `device/` stands in for the device's bundle folder.
"""

import sys
from pathlib import Path

from mote_edge import ModelFolder, install, pack_update

model = ModelFolder("mote-model", backbone=sys.argv[2] if len(sys.argv) > 2 else None)
report = model.add(sys.argv[1])
print(report)
if report.accuracy is not None and report.accuracy < 0.7:
    model.undo()
    sys.exit("That is too poor to ship, so it was taken back.")

model.export("mote-bundle")
size = pack_update("device" if Path("device").exists() else None, "mote-bundle", "update.mote")
print(f"update.mote is {size / 1e6:.2f} MB")

# On the device, which needs no torch:
print("the device now has bundle", install("update.mote", "device"))
