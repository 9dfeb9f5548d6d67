import subprocess
import sys


def test_monai_which_takes_seconds_to_import_stays_out_of_the_usual_commands():
    modules = "cli.app", "registration.command", "heart.commands", "live.command", "api.heart"
    program = "".join(f"import organmotion.{name}; " for name in modules)
    subprocess.check_call(
        [sys.executable, "-c", program + "import sys; assert 'monai' not in sys.modules"]
    )
