"""What a user of OpenCV would write: opencv_script.py MAP.npy OUT THREADS INPUT..."""

import os
import sys

import cv2
import numpy as np

positions = np.load(sys.argv[1])
out, threads, inputs = sys.argv[2], int(sys.argv[3]), sys.argv[4:]


def warp(path: str) -> None:
    warped = cv2.remap(cv2.imread(path), positions, None, cv2.INTER_LINEAR)
    cv2.imwrite(os.path.join(out, os.path.basename(path)), warped)  # JPEG at quality 95


if threads == 1:
    for path in inputs:
        warp(path)
else:
    from concurrent.futures import ThreadPoolExecutor

    cv2.setNumThreads(1)  # the pool has the cores
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(warp, inputs))
