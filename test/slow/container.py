"""Usage: container.py POD.json SECRETS.json IMAGE_FOLDER

Becomes the pod's container, as a kubelet would start it: with its command, environment, user and volumes, as process 1,
in a read-only root. The image is this host's /usr with IMAGE_FOLDER/usr/local in it. A volume is a folder in volumes/.
"""

import base64
import json
import os
import re
import sys
from pathlib import Path

pod, secrets = (json.loads(Path(name).read_text()) for name in sys.argv[1:3])
(container,) = pod["spec"]["containers"]
environment = {"PATH": "/usr/local/bin:/usr/bin", "HOME": "/home/dtf"}


def expand(text):
    return re.sub(r"\$\((\w+)\)", lambda found: environment.get(found[1], found[0]), text)


def value_of(variable):
    if "value" in variable:
        return expand(variable["value"])
    if reference := variable["valueFrom"].get("secretKeyRef"):
        (secret,) = (item for item in secrets["items"] if item["metadata"]["name"] == reference["name"])
        return base64.b64decode(secret["data"][reference["key"]]).decode()
    kind, key = re.fullmatch(r"metadata\.(\w+)\['(.*)'\]", variable["valueFrom"]["fieldRef"]["fieldPath"]).groups()
    return pod["metadata"][kind][key]


def folder_of(mount):
    (volume,) = (item for item in pod["spec"]["volumes"] if item["name"] == mount["name"])
    claim = volume.get("persistentVolumeClaim")
    folder = Path("volumes", claim["claimName"] if claim else f"{pod['metadata']['name']}-{volume['name']}")
    folder.mkdir(parents=True, exist_ok=True)
    return str(folder)


for variable in container["env"]:
    environment[variable["name"]] = value_of(variable)

command = ["bwrap", "--die-with-parent", "--unshare-pid", "--as-pid-1", "--proc", "/proc", "--dev", "/dev"]
command += ["--unshare-user", "--uid", str(pod["spec"]["securityContext"]["runAsUser"]), "--cap-drop", "ALL"]
for path in ("/usr", "/etc", "/lib", "/lib64", "/sys"):
    command += ["--ro-bind-try", path, path]
command += ["--ro-bind", f"{sys.argv[3]}/usr/local", "/usr/local"]
for mount in container["volumeMounts"]:
    command += ["--bind", folder_of(mount), mount["mountPath"]]
command += ["--remount-ro", "/", "--chdir", "/", *map(expand, container["command"] + container["args"])]
os.execve("/usr/bin/bwrap", command, environment)
