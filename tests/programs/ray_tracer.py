"""Shaded spheres with shadows and reflections, traced for all pixels at once."""

import numpy as np

SMALL = {"width": 48}
LARGE = {"width": 1600}
RTOL = 1e-9
SPHERE = np.dtype([("centre", float, 3), ("radius", float), ("colour", float, 3), ("name", "U8")])


def setup(width):
    scene = np.array(
        [
            ((0.1, -1000.6, 3), 1000, (0.7, 0.7, 0.7), "floor"),
            ((-0.7, 0, 3), 0.6, (1, 0.2, 0.1), "red"),
            ((0.6, 0.1, 2.6), 0.5, (0.1, 0.3, 1), "blue"),
        ],
        dtype=SPHERE,
    )
    return scene, width


def unit(v):
    return v / np.sqrt((v * v).sum(axis=-1, keepdims=True))


def distances(scene, origins, rays):
    found = []
    for sphere in scene:
        offset = origins - sphere["centre"]
        b = np.einsum("ij,ij->i", rays, offset)
        with np.errstate(invalid="ignore"):
            t = -b - np.sqrt(b * b - np.square(offset).sum(1) + sphere["radius"] ** 2)
        found.append(np.where(t > 1e-6, t, np.inf))
    return np.asarray(found)


def trace(scene, origins, rays, bounces):
    t = distances(scene, origins, rays)
    nearest, hit = np.argmin(t, axis=0), np.isfinite(t).any(axis=0)
    colour = np.outer(0.5 + 0.5 * rays[:, 1], [0.5, 0.7, 1.0])
    if not hit.any():
        return colour
    which, rays = np.extract(hit, nearest), rays.compress(hit, axis=0)
    points = origins[hit] + rays * np.choose(nearest, t)[hit, None]
    normals = unit(points - np.take(scene["centre"], which, axis=0))
    light = unit(np.array([5, 5, -10]) - points)
    lit = np.isinf(distances(scene, points + 1e-4 * normals, light).min(0))
    paint = scene["colour"][which]
    dark = (which == 0) & (np.floor(2 * points[:, ::2]).sum(1) % 2 == 1)
    paint[dark] /= 4
    shade = paint * (0.1 + lit * np.clip(np.sum(normals * light, 1), 0, None))[:, None]
    if bounces:
        mirrored = rays - 2 * np.vecdot(rays, normals)[:, None] * normals
        shade += 0.3 * trace(scene, points + 1e-4 * normals, mirrored, bounces - 1)
    colour[hit] = shade
    return colour


def run(scene, width):
    x, y = np.meshgrid(np.linspace(-0.6, 0.6, width), np.linspace(0.45, -0.45, width * 3 // 4))
    rays = unit(np.dstack((x, y, np.ones_like(x)))).reshape(-1, 3)
    image = trace(scene, np.zeros_like(rays), rays, 2).reshape(*x.shape, 3)
    return {"image": image.clip(0, 1) ** (1 / 2.2), "grey": np.inner(image, [0.3, 0.59, 0.11])}
