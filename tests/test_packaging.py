from configparser import ConfigParser

from tests.support import ROOT


def test_every_package_goes_into_the_wheel():
    settings = ConfigParser()
    settings.read(ROOT / "setup.cfg")
    folders = {file.parent.relative_to(ROOT) for file in ROOT.glob("hpcml/**/*.py")}
    assert {".".join(folder.parts) for folder in folders} <= set(settings["options"]["packages"].split())
