"""Bundles, updates and keys for the tests of installing and watching."""

import hashlib
import json
import shutil

from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from mote_edge.runtime.package.bundle import Bundle
from mote_edge.runtime.package.manifest import manifest_id
from mote_edge.runtime.package.packing import pack_update
from mote_edge.runtime.package.signing import Signer
from mote_edge.runtime.system.arrays import pack_arrays
from tests.miniatures import manifest


def id_of(folder):
    """A bundle's id, which it has only if it is whole."""
    return Bundle.open(folder).id


def own_files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def update(old, new, out):
    pack_update(old, new, out)
    return out


def key_pair(folder, name="key"):
    key, pem = Ed25519PrivateKey.generate(), forms.Encoding.PEM
    private, public = folder / f"{name}.pem", folder / f"{name}.pub"
    private.write_bytes(key.private_bytes(pem, forms.PrivateFormat.PKCS8, forms.NoEncryption()))
    public.write_bytes(key.public_key().public_bytes(pem, forms.PublicFormat.SubjectPublicKeyInfo))
    return private, public


def signed(bundle, folder, private):
    shutil.copytree(bundle, folder)
    (folder / "manifest.json").write_text(json.dumps(Signer(private).sign(manifest(folder))))
    return folder


def edited(bundle, folder, change):
    """Copy a bundle with a change to its manifest, and a checksum to match."""
    content = manifest(shutil.copytree(bundle, folder))
    change(content)
    (folder / "manifest.json").write_text(json.dumps({**content, "id": manifest_id(content)}))
    return folder


def with_file(bundle, folder, name, data):
    """Copy a bundle with other bytes in one file, and names and checksums to match."""
    digest = hashlib.sha256(data).hexdigest()
    new = f"{name.rpartition('-')[0]}-{digest[:16]}.{name.rpartition('.')[2]}"

    def change(content):
        content["files"][name] = {"sha256": digest, "bytes": len(data)}
        content.update(json.loads(json.dumps(content).replace(name, new)))

    edited(bundle, folder, change)
    (folder / name).unlink()
    (folder / new).write_bytes(data)
    return folder


def with_array(bundle, folder, role, key, change):
    name = (
        Bundle.open(bundle).probe_files[1] if role == "probe-outputs" else min(bundle.glob(f"{role}-*")).name
    )
    arrays = Bundle.open(bundle).arrays(name)
    return with_file(bundle, folder, name, pack_arrays({**arrays, key: change(arrays[key])}))


def flip(path, place=None):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if place is None else place] ^= 1
    path.write_bytes(data)
