import jax
import numpy as np

from exrec_jax.nn.decoding.guidance import guided


def test_a_plausible_word_gains_by_its_ratio_to_anyones_and_a_rare_one_does_not():
    own, anyones = np.array([[0.5, 0.4, 0.09, 0.01]]), np.array([[0.7, 0.2, 0.0999, 0.0001]])
    step = guided(lambda memory, carry, token: (np.log(memory) + 3, carry + 1), 0.5)
    logits, carry = step((own, anyones), (0, 10), None)
    expected = own * np.append((own / anyones)[0, :3] ** 0.5, 1)
    np.testing.assert_allclose(jax.nn.softmax(logits), expected / expected.sum(), rtol=1e-5)
    assert carry == (1, 11)
