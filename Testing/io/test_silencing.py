import os
import time
from concurrent.futures import ThreadPoolExecutor

from organmotion.io.files import silenced


def test_threads_that_silence_libraries_give_standard_error_back(capfd):
    def read(delay):
        time.sleep(delay)
        with silenced():
            os.write(2, b"noise")
            time.sleep(0.05)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(read, (0, 0.02)))
    os.write(2, b"message")
    assert capfd.readouterr().err == "message"
