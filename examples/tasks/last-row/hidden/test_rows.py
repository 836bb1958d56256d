import unittest

import rows


class Parse(unittest.TestCase):
    def test_last_row(self):
        for text in ("a,b\nc,d", "a,b\nc,d\n"):
            self.assertEqual(rows.parse(text), [["a", "b"], ["c", "d"]])
