"""What a user of OpenCV would write: opencv_script.py MAP.npy OUT THREADS INPUT..."""

import os
import sys

import cv2
import numpy as np

maps = np.load(sys.argv[1]), None
out, threads, inputs = sys.argv[2], int(sys.argv[3]), sys.argv[4:]
if len(inputs) > 1:  # fixed-point maps are quicker to apply
    maps = cv2.convertMaps(*maps, cv2.CV_16SC2)


def warp(path: str) -> None:
    warped = cv2.remap(cv2.imread(path), *maps, cv2.INTER_LINEAR)
    cv2.imwrite(os.path.join(out, os.path.basename(path)), warped)  # JPEG at quality 95


if threads == 1:
    for path in inputs:
        warp(path)
else:
    from concurrent.futures import ThreadPoolExecutor

    cv2.setNumThreads(1)  # the pool has the cores
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(warp, inputs))
