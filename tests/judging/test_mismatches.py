import pytest

from farm.judging.mismatches import mismatch


@pytest.mark.parametrize(
    ("claim", "evidence"),
    [
        ("The temperature at dawn was 12 degrees.", "The temperature at dawn was -12 degrees."),
        ("It fell to −3.5 overnight.", "Overnight the gauge showed 3.5."),
        ("The balance is $40.", "The balance is -$40."),
        ("The balance is minus 40.", "The balance is 40."),
        ("The ticket costs ₹500.", "The ticket costs ¥500."),
        ("The fee is 20 euros.", "A fee of £20 applies."),
        ("The fee is ₩900.", "The fee is ₦900."),
        ("The dose must be ≥ 10 mg.", "The dose must be ≤ 10 mg."),
        ("The dose must be > 10 mg.", "The dose must be ≥ 10 mg."),
        ("The effect had p<0.05.", "The effect had p>0.05."),
        ("Guests must be at least 18.", "Guests must be under 18."),
        ("Orders of 50 or more ship free.", "Orders of 50 or fewer ship free."),
        ("It was built before 1900.", "It was built after 1900."),
        ("The dose is 10 mg.", "The dose is 10 g."),
        ("The dose is 10 mg.", "The dose is 100 mg."),
        ("Bake it at 180°C.", "Bake it at 180°F."),
        ("The shop shuts at 9 pm.", "The shop shuts at 9 am."),
        ("The trip takes three days.", "The trip takes three weeks."),
        ("The warranty lasts two years.", "The warranty lasts one year."),
        ("Rates rose by 2%.", "Rates rose by 2 percentage points."),
        ("The firm raised $22 million.", "The firm raised $22 billion."),
        ("The bridge opened in 1923.", "The bridge opened in 1932."),
        ("The plan has 1,500 seats.", "The plan has 1.500 seats."),
        ("The film has more than 130 reviews.", "The film has 126 reviews."),
        ("The usual adult dose is 40 mg.", "The usual adult dose is 20 mg, and the maximum is 40 mg."),
        ("The red team scored 3 and the blue team scored 5.", "The red team scored 5 and the blue team scored 3."),
    ],
)
def test_a_changed_number_sign_unit_or_comparison_is_found(claim, evidence):
    assert mismatch(claim, ["Nothing here has a figure.", evidence]) == 1


@pytest.mark.parametrize(
    ("claim", "evidence"),
    [
        ("The dose is 10 mg.", "The dose is 10 milligrams."),
        ("The dose is 1 g.", "The dose is 1,000 mg."),
        ("The trip takes two weeks.", "The trip takes 14 days."),
        ("The town has about 5,000 people.", "The town has 5,214 people."),
        ("The town has 1.2 million people.", "The town has 1,234,000 people."),
        ("The console sold 132 million units.", "The console sold 132m units."),
        ("The film has more than 120 reviews.", "The film has 126 reviews."),
        ("The crossing takes less than 40 minutes.", "The crossing takes 35 minutes."),
        ("Guests must be at least 18.", "Guests must be 18 or over."),
        ("Sales doubled over 5 years.", "In 5 years, sales went up twofold."),
        ("It holds 12 people.", "It holds 10-12 people."),
        ("COVID-19 closed the school.", "The school closed for COVID 19."),
        ("The trip takes one week.", "The trip takes 7 days."),
        ("It costs $20.", "It costs 20 dollars."),
        ("The club has 30 members in all.", "Its two teams have 14 and 16."),
        ("It is expected on 14 March 2025.", '{"eta": "2025-03-14"}'),
        ("The bridge opened in 1932.", "The tunnel opened in 1950, and the bridge opened in 1932."),
    ],
)
def test_the_same_figure_in_other_words_or_one_that_the_models_must_work_out_is_left_alone(claim, evidence):
    assert mismatch(claim, [evidence]) is None
