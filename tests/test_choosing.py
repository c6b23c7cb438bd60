import torch

from inerd_train.models.network import choice_log_probs

PADDING = -torch.inf


def chances(rows, in_order):
    return choice_log_probs(torch.tensor(rows), torch.tensor(in_order)).exp()


def test_the_first_likely_word_wins_over_a_likelier_later_one():
    scanned, plain = chances([[-9.0, 3.0, 9.0, 1.0]] * 2, [True, False])
    assert (scanned.argmax(), plain.argmax()) == (1, 2)


def test_the_end_gets_what_the_words_leave_and_padding_nothing():
    found = chances([[5.0, 5.0, 5.0, PADDING], [2.0, PADDING, PADDING, PADDING]], [True, True])
    torch.testing.assert_close(found, torch.tensor([[0.5, 0.25, 0.25, 0], [1, 0, 0, 0]]))


def test_words_after_the_right_one_and_padding_get_no_gradient():
    logits = torch.tensor([[1.0, 2.0, 3.0, 0.5, PADDING]], requires_grad=True)
    (-choice_log_probs(logits, torch.tensor([True]))[0, 1]).backward()
    assert logits.grad.sign().tolist()[0][:3] == [1, -1, 0]
    assert logits.grad[0, 4] == 0 and logits.grad.isfinite().all()
