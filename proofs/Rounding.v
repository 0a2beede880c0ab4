(** Directed rounding from round-to-nearest, on binary64 with subnormals. Overflow is not modelled. *)

From Coq Require Import Reals Lra Lia Psatz.
From Flocq Require Import Core Operations Pff2Flocq.
Open Scope R_scope.

Notation binary64 := (FLT_exp (-1074) 53).
Notation double := (generic_format radix2 binary64).
Notation nearest := (round radix2 binary64 ZnearestE).
Notation above := (succ radix2 binary64).
Notation below := (pred radix2 binary64).
Notation two_to := (bpow radix2).

#[local] Instance precision_positive : Prec_gt_0 53 := eq_refl.

Lemma nearest_double x : double (nearest x).
Proof. apply generic_format_round; auto with typeclass_instances. Qed.

Lemma nearest_ge x y : double x -> x <= y -> x <= nearest y.
Proof. apply round_ge_generic; auto with typeclass_instances. Qed.

Lemma nearest_le x y : double y -> x <= y -> nearest x <= y.
Proof. apply round_le_generic; auto with typeclass_instances. Qed.

Theorem neighbours_enclose x : below (nearest x) <= x <= above (nearest x).
Proof. split; [apply pred_round_le_id | apply succ_round_ge_id]; auto with typeclass_instances. Qed.

(** ** Sums *)

Definition add_up (a b : R) : R :=
  let total := nearest (a + b) in
  if (Rlt_bool (nearest (total - a)) b || Rlt_bool (nearest (total - b)) a)%bool then above total else total.

Lemma shortfall_noticed a b : double a -> double b -> Rabs b <= Rabs a ->
  nearest (a + b) < a + b -> nearest (nearest (a + b) - a) < b.
Proof.
  intros A B larger short.
  assert (split : nearest (a + b) + nearest (b + nearest (a - nearest (a + b))) = a + b).
  { apply Fast2Sum_correct; auto; try lia.
    intros x. rewrite Z.even_opp, Z.add_1_r, Z.even_succ, <- Z.negb_even, Bool.negb_involutive. reflexivity. }
  rewrite <- (Ropp_minus_distr _ a), round_NE_opp in split.
  apply Rnot_le_lt. intros silent.
  assert (nearest (b + - nearest (nearest (a + b) - a)) <= 0) by (apply nearest_le; [apply generic_format_0|lra]).
  lra.
Qed.

Theorem add_up_sound a b : double a -> double b -> a + b <= add_up a b.
Proof.
  intros A B. unfold add_up.
  destruct (Rlt_bool_spec (nearest (nearest (a + b) - a)) b); [apply neighbours_enclose|].
  destruct (Rlt_bool_spec (nearest (nearest (a + b) - b)) a); [apply neighbours_enclose|].
  apply Rnot_lt_le. simpl. intros short. destruct (Rle_dec (Rabs b) (Rabs a)) as [larger|].
  - pose proof (shortfall_noticed a b A B larger short). lra.
  - rewrite (Rplus_comm a b) in *. pose proof (shortfall_noticed b a B A ltac:(lra) short). lra.
Qed.

(** The test never fires wrongly, so exact sums stay exact. *)
Theorem add_up_tight a b : double a -> double b -> a + b <= nearest (a + b) -> add_up a b = nearest (a + b).
Proof.
  intros A B enough. unfold add_up.
  rewrite !Rlt_bool_false; [reflexivity| |]; apply nearest_ge; auto; lra.
Qed.

(** ** Residuals by fused multiply-add *)

Definition fma (a b c : R) : R := nearest (a * b + c).
Definition tiny (x : R) : bool := Rlt_bool (Rabs x) (two_to (-960)).

Lemma smallest_double : double (two_to (-1074)).
Proof. apply generic_format_FLT_bpow; [exact precision_positive | lia]. Qed.

(** Either the product is far smaller than [c], or the residual is a multiple of the smallest double. *)
Lemma residual_size a b c : double a -> double b -> double c -> two_to (-960) <= Rabs c ->
  0 < a * b + c -> two_to (-1074) <= a * b + c.
Proof.
  intros A B C large positive.
  apply FLT_format_generic in A, B, C; try exact precision_positive.
  destruct A as [fa -> Ma _], B as [fb -> Mb _], C as [fc -> _ Ec].
  destruct (Z_le_gt_dec (-1074) (Fexp fa + Fexp fb)) as [coarse|fine].
  - rewrite <- F2R_mult, <- F2R_plus in *.
    assert (exponent : (-1074 <= Fexp (Fplus (Fmult fa fb) fc))%Z).
    { rewrite Fexp_Fplus. destruct fa, fb; simpl in *; lia. }
    destruct (Fplus _ _) as [m e]. apply Rle_trans with (two_to e); [apply bpow_le, exponent|].
    apply bpow_le_F2R. apply gt_0_F2R in positive. exact positive.
  - assert (size : forall f : float radix2, (Z.abs (Fnum f) < radix2 ^ 53)%Z ->
                   Rabs (F2R f) <= two_to (Fexp f + 53)).
    { intros f M. apply Rlt_le, F2R_lt_bpow. replace (Fexp f + 53 - Fexp f)%Z with 53%Z by lia. exact M. }
    assert (small : Rabs (F2R fa * F2R fb) <= two_to (-961)).
    { rewrite Rabs_mult. eapply Rle_trans; [apply Rmult_le_compat; auto using Rabs_pos|].
      rewrite <- bpow_plus. apply bpow_le. lia. }
    change (-960)%Z with (-961 + 1)%Z in large. rewrite bpow_plus_1 in large. change (IZR radix2) with 2 in large.
    assert (two_to (-1074) <= two_to (-961)) by (apply bpow_le; lia).
    apply Rabs_le_inv in small. revert large. unfold Rabs. destruct (Rcase_abs _); lra.
Qed.

(** Unless [c] is tiny, rounding does not hide the sign of [a * b + c]. *)
Theorem residual_positive a b c : double a -> double b -> double c -> tiny c = false ->
  0 < a * b + c -> 0 < fma a b c.
Proof.
  unfold tiny. intros A B C. case Rlt_bool_spec; [discriminate|]. intros large _ positive.
  apply Rlt_le_trans with (two_to (-1074)); [apply bpow_gt_0|].
  apply nearest_ge; auto using smallest_double, residual_size.
Qed.

Lemma tiny_opp x : tiny (- x) = tiny x.
Proof. unfold tiny. now rewrite Rabs_Ropp. Qed.

Lemma residual_negative a b c : double a -> double b -> double c -> tiny c = false ->
  a * b + c < 0 -> fma a b c < 0.
Proof.
  intros A B C large negative.
  assert (H : 0 < fma (- a) b (- c)).
  { apply residual_positive; rewrite ?tiny_opp; auto using generic_format_opp. lra. }
  unfold fma in *. replace (- a * b + - c) with (- (a * b + c)) in H by ring. rewrite round_NE_opp in H. lra.
Qed.

Open Scope bool_scope.

(** A result that underflowed to zero from below is already an upper bound. *)
Definition may_be_short (result a b : R) : bool :=
  negb (Req_bool result 0) || Bool.eqb (Rlt_bool 0 a) (Rlt_bool 0 b).

Lemma not_short result a b : may_be_short result a b = false -> result = 0 /\ a * b <= 0.
Proof.
  unfold may_be_short. case Req_bool_spec; [|discriminate].
  do 2 case Rlt_bool_spec; try discriminate; intros; split; nra.
Qed.

Definition mul_up (a b : R) : R :=
  let product := nearest (a * b) in
  let underflowed := tiny product && may_be_short product a b in
  let rounded := if Rlt_bool 0 (fma a b (- product)) || underflowed then above product else product in
  if Req_bool a 0 || Req_bool b 0 then 0 else rounded.

Theorem mul_up_sound a b : double a -> double b -> a * b <= mul_up a b.
Proof.
  intros A B. unfold mul_up.
  destruct (Req_bool_spec a 0) as [->|_]; [simpl; lra|]. destruct (Req_bool_spec b 0) as [->|_]; [simpl; lra|].
  case Rlt_bool_spec; intros silent; [apply neighbours_enclose|]. simpl.
  destruct (tiny _) eqn:size; simpl.
  - destruct (may_be_short _ a b) eqn:short; [apply neighbours_enclose|]. apply not_short in short. lra.
  - apply Rnot_lt_le. intros short. apply (Rle_not_lt _ _ silent), residual_positive;
      rewrite ?tiny_opp; auto using generic_format_opp, nearest_double. lra.
Qed.

Definition div_up (a b : R) : R :=
  let quotient := nearest (a / b) in
  let residual := fma (- quotient) b a in
  let short := if Rlt_bool 0 b then Rlt_bool 0 residual else Rlt_bool residual 0 in
  let underflowed := (tiny a || tiny quotient) && negb (Req_bool a 0) && may_be_short quotient a b in
  if short || underflowed then above quotient else quotient.

Theorem div_up_sound a b : double a -> double b -> b <> 0 -> a / b <= div_up a b.
Proof.
  intros A B nonzero. unfold div_up. destruct (_ || _ && _) eqn:test; [apply neighbours_enclose|].
  apply Bool.orb_false_elim in test as [silent safe].
  assert (exact : a / b * b = a) by (field; assumption).
  destruct (Req_bool_spec a 0) as [->|_]; [apply nearest_ge; unfold Rdiv; rewrite Rmult_0_l;
    [apply generic_format_0|lra]|].
  destruct (may_be_short _ a b) eqn:short.
  - destruct (tiny a) eqn:size; [discriminate|]. apply Rnot_lt_le. intros less.
    pose proof (generic_format_opp _ _ _ (nearest_double (a / b))) as Q.
    destruct (Rlt_bool_spec 0 b); rewrite Rlt_bool_true in silent; try discriminate;
      [apply residual_positive | apply residual_negative]; auto; nra.
  - apply not_short in short as [-> signs]. assert (0 < b * b) by nra. rewrite <- exact in signs. nra.
Qed.

Definition sqrt_up (x : R) : R :=
  let root := nearest (sqrt x) in
  if Rlt_bool (fma root root (- x)) 0 || Rlt_bool 0 x && tiny x then above root else root.

Definition sqrt_down (x : R) : R :=
  let root := nearest (sqrt x) in
  if Rlt_bool 0 (fma root root (- x)) || Rlt_bool 0 x && tiny x then below root else root.

Theorem sqrt_enclosed x : double x -> 0 <= x -> sqrt_down x <= sqrt x <= sqrt_up x.
Proof.
  intros X range. pose proof (sqrt_sqrt x range). pose proof (sqrt_pos x) as positive.
  pose proof (nearest_ge _ _ (generic_format_0 _ _) positive).
  unfold sqrt_down, sqrt_up.
  split; (destruct (_ || _) eqn:test; [apply neighbours_enclose|]);
    apply Bool.orb_false_elim in test as [silent size];
    (destruct (Rlt_bool_spec 0 x);
     [|replace x with 0 by lra; rewrite sqrt_0, round_0; auto with typeclass_instances real]);
    apply Rnot_lt_le; intros wrong; rewrite Rlt_bool_true in silent; try discriminate;
    [apply residual_positive | apply residual_negative];
    rewrite ?tiny_opp; auto using generic_format_opp, nearest_double; nra.
Qed.

(** ** Rounding down, by symmetry *)

Theorem add_down_sound a b : double a -> double b -> - add_up (- a) (- b) <= a + b.
Proof. intros A B. pose proof (add_up_sound _ _ (generic_format_opp _ _ _ A) (generic_format_opp _ _ _ B)). lra. Qed.

Theorem mul_down_sound a b : double a -> double b -> - mul_up (- a) b <= a * b.
Proof. intros A B. pose proof (mul_up_sound _ _ (generic_format_opp _ _ _ A) B). lra. Qed.

Theorem div_down_sound a b : double a -> double b -> b <> 0 -> - div_up (- a) b <= a / b.
Proof. intros A B nonzero. pose proof (div_up_sound _ _ (generic_format_opp _ _ _ A) B nonzero). lra. Qed.
