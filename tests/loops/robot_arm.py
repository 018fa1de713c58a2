"""A planar arm follows a curve, by damped least squares on its small Jacobian at each point."""

import numpy as np

SMALL = {"points": 40}
LARGE = {"points": 650}
RTOL = 1e-8


def setup(points):
    turn = np.linspace(0, 2 * np.pi, points)
    curve = np.column_stack([1.6 + 0.5 * np.cos(turn), 0.7 + 0.4 * np.sin(2 * turn)])
    return np.array([1.0, 0.8, 0.6, 0.4, 0.2]), curve


def run(links, curve):
    def reach(joints):
        angles = np.cumsum(joints)
        x, y = links * np.cos(angles), links * np.sin(angles)
        jacobian = np.vstack([-np.cumsum(y[::-1])[::-1], np.cumsum(x[::-1])[::-1]])
        return np.array([x.sum(), y.sum()]), jacobian

    joints = np.full(len(links), 0.3)
    poses, dexterity, stiffness, corrections = [], [], [], 0
    for target in curve:
        for _ in range(30):
            hand, jacobian = reach(joints)
            miss = target - hand
            if np.linalg.norm(miss) < 1e-6:
                break
            damped = jacobian @ jacobian.T + 1e-4 * np.eye(2)
            joints += jacobian.T @ np.linalg.solve(damped, miss)
            corrections += 1
        poses.append(joints.copy())
        dexterity.append(np.sqrt(np.linalg.det(jacobian @ jacobian.T)))
        stiffness.append(1 / np.linalg.svd(jacobian, compute_uv=False) ** 2)
    return {
        "poses": np.stack(poses),
        "dexterity": np.array(dexterity),
        "stiffness": np.array(stiffness),
        "corrections": corrections,
    }
