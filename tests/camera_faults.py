"""Faults to lay over a camera's pictures, by the problem that each should be reported as."""

import cv2
import numpy as np


def noisy(picture, levels=3.0):
    noise = np.empty(picture.shape, np.float32)
    cv2.randn(noise, (0,) * 3, (levels,) * 3)
    return np.clip(picture + noise, 0, 255).astype(np.uint8)


def lit(picture, gain, veil=0):
    return noisy(np.clip(picture * np.float32(gain) + veil, 0, 300))


def covered(picture, colour, share=1.0):
    """Something close to the lens, which is out of focus and unevenly lit."""
    height, width = picture.shape[:2]
    cover = np.linspace(0.8, 1.1, height, dtype=np.float32)[:, None, None] * np.float32(colour)
    hides = np.clip((share * 1.05 - np.linspace(0, 1, width, dtype=np.float32)) * 20, 0, 1)[None, :, None]
    return noisy(hides * cover + (1 - hides) * picture)


def blurred(picture, share):
    return noisy(cv2.GaussianBlur(picture, (0, 0), share * picture.shape[1]), 2)


def moved(picture, right=0.0, down=0.0, degrees=0.0, zoom=1.0):
    height, width = picture.shape[:2]
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, zoom)
    turn[:, 2] += right * width, down * height
    return cv2.warpAffine(picture, turn, (width, height), borderMode=cv2.BORDER_REFLECT)


FAULTS = {
    "covered by cardboard": lambda picture: covered(picture, (70, 110, 150)),
    "covered by paper": lambda picture: covered(picture, (150, 150, 150)),
    "covered by two thirds": lambda picture: covered(picture, (40, 50, 70), 0.67),
    "dark at 15%": lambda picture: lit(picture, 0.15),
    "dark, all black": np.zeros_like,
    "blinded by three times the light": lambda picture: lit(picture, 3),
    "blinded by glare": lambda picture: lit(picture, 0.3, 185),
    "blurred by 0.5% of the width": lambda picture: blurred(picture, 0.005),
    "blurred by 1.5% of the width": lambda picture: blurred(picture, 0.015),
    "moved 5% sideways": lambda picture: moved(picture, right=0.05),
    "moved 25% sideways": lambda picture: moved(picture, right=-0.25),
    "moved 10% down": lambda picture: moved(picture, down=0.1),
    "moved by a turn of 10 degrees": lambda picture: moved(picture, degrees=10),
}


def problem_of(fault):
    return fault.split()[0].strip(",")
