"""Tests of the evaluator itself, on rollouts whose truth is known."""
