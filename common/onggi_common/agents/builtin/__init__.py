"""The agents that Onggi knows, with one module or folder for each."""
